package localspark;

import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Parameter;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.types.DataType;
import scala.Product;

/**
 * Copies Scala case classes with changes. Spark's own transforms skip the plans inside INSERT, WITH, EXPLAIN and
 * others, and its constructors change between versions; going by fields avoids both.
 */
final class Trees {
  private Trees() {}

  /** Applies {@code change} to each field or element. Gives {@code value} itself if that changed nothing. */
  static Object mapParts(Object value, UnaryOperator<Object> change) {
    if (value instanceof DataType) {
      return value;
    }
    if (value instanceof scala.collection.Seq) {
      Object[] items = Scala.toJava((scala.collection.Seq<?>) value).toArray();
      return changeAll(items, change) ? Scala.toScala(java.util.Arrays.asList(items)) : value;
    }
    if (value instanceof Product) {
      Object[] fields = fields((Product) value);
      return changeAll(fields, change) ? rebuild((Product) value, fields) : value;
    }
    return value;
  }

  private static boolean changeAll(Object[] values, UnaryOperator<Object> change) {
    boolean changed = false;
    for (int i = 0; i < values.length; i++) {
      Object before = values[i];
      values[i] = change.apply(before);
      changed |= values[i] != before;
    }
    return changed;
  }

  static Object get(Object node, String field) {
    return ((Product) node).productElement(index((Product) node, field));
  }

  /** A copy with one field replaced, or {@code node} itself if the field has that value. */
  @SuppressWarnings("unchecked")
  static <T> T with(T node, String field, Object value) {
    Object[] fields = fields((Product) node);
    int index = index((Product) node, field);
    if (value.equals(fields[index])) {
      return node;
    }
    fields[index] = value;
    return (T) rebuild((Product) node, fields);
  }

  @SuppressWarnings("unchecked")
  static List<String> strings(Object sequence) {
    return Scala.toJava((scala.collection.Seq<String>) sequence);
  }

  private static Object[] fields(Product node) {
    Object[] fields = new Object[node.productArity()];
    java.util.Arrays.setAll(fields, node::productElement);
    return fields;
  }

  private static int index(Product node, String field) {
    Parameter[] parameters = constructor(node).getParameters();
    for (int i = 0; i < node.productArity(); i++) {
      if (parameters[i].getName().equals(field)) {
        return i;
      }
    }
    throw new IllegalStateException(node.productPrefix() + " has no field " + field + " in this version of Spark");
  }

  /** The primary constructor, which has the most parameters in all the classes that are copied here. */
  private static Constructor<?> constructor(Product node) {
    Constructor<?>[] all = node.getClass().getConstructors();
    return java.util.Collections.max(
        java.util.Arrays.asList(all), java.util.Comparator.comparingInt(Constructor::getParameterCount));
  }

  private static Object rebuild(Product node, Object[] fields) {
    if (node instanceof TreeNode) {
      return ((TreeNode<?>) node).makeCopy(fields);
    }
    try {
      return constructor(node).newInstance(fields);
    } catch (InvocationTargetException refused) {
      throw Scala.raise(refused.getCause());
    } catch (ReflectiveOperationException changed) {
      throw new IllegalStateException("cannot copy " + node.productPrefix() + " in this version of Spark", changed);
    }
  }
}
