package localspark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.catalyst.analysis.UnresolvedNamespace;
import org.apache.spark.sql.catalyst.analysis.UnresolvedStar;
import scala.Function2;
import scala.Option;
import scala.Product;
import scala.runtime.AbstractFunction2;

/** Rewrites the names and locations in one parsed statement with {@link Names}. */
final class PlanFolder {
  private final Names names;
  /** Tables as written, in lower case, and as folded: a column may be qualified by the same words. */
  private final Map<List<String>, List<String>> folded = new HashMap<>();

  private boolean creatingSchema;

  PlanFolder(Names names) {
    this.names = names;
  }

  /** Folds a plan or an expression. */
  @SuppressWarnings("unchecked")
  <T> T fold(T tree) {
    Object result = visit(tree);
    return (T) (folded.isEmpty() ? result : requalify(result));
  }

  private Object visit(Object node) {
    if (node instanceof TableIdentifier) {
      return names.table((TableIdentifier) node);
    }
    // By name, since some of these exist in only one version of Spark.
    String kind = node instanceof Product ? ((Product) node).productPrefix() : "";
    if (kind.equals("ShowNamespaces") || kind.equals("ShowNamespacesCommand")) {
      return showSchemas(node);
    }
    creatingSchema |= kind.equals("CreateNamespace");
    Object visited = Trees.mapParts(node, this::visit);
    switch (kind) {
      case "UnresolvedRelation":
      case "UnresolvedTable":
      case "UnresolvedView":
      case "UnresolvedTableOrView":
      case "UnresolvedFunctionName":
      case "CacheTable":
        return change(visited, "multipartIdentifier", this::table);
      case "UnresolvedIdentifier":
      case "UnresolvedFunction":
        return change(visited, "nameParts", this::table);
      case "RenameTable":
        return change(visited, "newName", this::table);
      case "UnresolvedNamespace":
        return change(visited, "multipartIdentifier", this::namespace);
      case "SetNamespaceCommand":
      case "ShowColumns":
        return change(visited, "namespace", this::namespace);
      case "PlanWithUnresolvedIdentifier":
        return Trees.with(visited, "planBuilder", new FoldLater(Trees.get(visited, "planBuilder")));
      default:
        return TableLocations.qualify(visited, names);
    }
  }

  /** Changes a field that holds a name, or an optional one. */
  private static Object change(Object node, String field, UnaryOperator<List<String>> fold) {
    UnaryOperator<Object> foldName = name -> Scala.toScala(fold.apply(Trees.strings(name)));
    Object value = Trees.get(node, field);
    return Trees.with(node, field, value instanceof Option ? Trees.mapParts(value, foldName) : foldName.apply(value));
  }

  private List<String> table(List<String> written) {
    List<String> result = names.table(written);
    if (!result.equals(written)) {
      folded.put(lower(written), result);
    }
    return result;
  }

  private List<String> namespace(List<String> written) {
    return names.namespace(written, creatingSchema);
  }

  /** {@code SHOW SCHEMAS IN lakehouse} becomes a pattern, since the session catalog has only one level. */
  private Object showSchemas(Object show) {
    Object parent = ((Product) show).productElement(0);
    List<String> written =
        parent instanceof UnresolvedNamespace
            ? Trees.strings(((UnresolvedNamespace) parent).multipartIdentifier())
            : Collections.emptyList();
    Lakehouse lakehouse = written.size() == 1 ? names.sibling(written.get(0)) : null;
    if (lakehouse == null || !lakehouse.hasSchemas()) {
      return Trees.mapParts(show, this::visit);
    }
    Option<?> pattern = (Option<?>) Trees.get(show, "pattern");
    String prefix = lakehouse.name + Database.SEPARATOR;
    String schemas = pattern.isEmpty() ? "*" : ((String) pattern.get()).trim();
    Object top = change(parent, "multipartIdentifier", name -> Collections.singletonList(Names.SESSION_CATALOG));
    Object atTop = Trees.mapParts(show, part -> part == parent ? top : part);
    return Trees.with(atTop, "pattern", Option.apply(prefix + schemas.replace("|", "|" + prefix)));
  }

  private Object requalify(Object node) {
    if (node instanceof UnresolvedAttribute) {
      return change(node, "nameParts", parts -> requalify(parts, parts.size() - 1));
    }
    if (node instanceof UnresolvedStar) {
      return change(node, "target", parts -> requalify(parts, parts.size()));
    }
    return Trees.mapParts(node, this::requalify);
  }

  private List<String> requalify(List<String> parts, int longestQualifier) {
    for (int length = longestQualifier; length >= 2; length--) {
      List<String> table = folded.get(lower(parts.subList(0, length)));
      if (table != null) {
        List<String> result = new ArrayList<>(table);
        result.addAll(parts.subList(length, parts.size()));
        return result;
      }
    }
    return parts;
  }

  private static List<String> lower(List<String> parts) {
    return parts.stream().map(Database::lower).collect(Collectors.toList());
  }

  /** The name in {@code IDENTIFIER(...)} is known only during analysis, when Spark calls this with it. */
  private final class FoldLater extends AbstractFunction2<Object, Object, Object> {
    private final Function2<Object, Object, Object> build;

    @SuppressWarnings("unchecked")
    FoldLater(Object build) {
      this.build = (Function2<Object, Object, Object>) build;
    }

    @Override
    public Object apply(Object name, Object children) {
      return visit(build.apply(name, children));
    }
  }
}
