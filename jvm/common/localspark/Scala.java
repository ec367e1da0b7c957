package localspark;

import java.util.ArrayList;
import java.util.List;
import scala.collection.immutable.List$;

/** Conversions that compile against both Scala 2.12 and 2.13. */
final class Scala {
  private Scala() {}

  static <T> List<T> toJava(scala.collection.Iterable<T> items) {
    List<T> list = new ArrayList<>();
    for (scala.collection.Iterator<T> each = items.iterator(); each.hasNext(); ) {
      list.add(each.next());
    }
    return list;
  }

  /** A List is a Seq in the sense of either Scala version. */
  static <T> scala.collection.immutable.List<T> toScala(List<T> items) {
    scala.collection.immutable.List<T> list = List$.MODULE$.empty();
    for (int i = items.size() - 1; i >= 0; i--) {
      list = new scala.collection.immutable.$colon$colon<>(items.get(i), list);
    }
    return list;
  }

  /** To the Eclipse compiler, a sequence's own {@code toList} is ambiguous in Scala 2.13. */
  static <T> scala.collection.immutable.List<T> toList(scala.collection.Iterable<T> items) {
    return toScala(toJava(items));
  }

  /** Throws a checked exception from a method that Scala declared without any, as Scala itself would. */
  @SuppressWarnings("unchecked")
  static <E extends Throwable> RuntimeException raise(Throwable failure) throws E {
    throw (E) failure;
  }
}
