package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.Path;

/** A lakehouse, as the daemon describes it. Nothing is remembered here: the daemon caches, and knows when to stop. */
final class Lakehouse {
  final String name;
  final String id;
  final String workspaceName;
  final String workspaceId;
  final Path tablesFolder;
  /** Null where the lakehouse has no schemas. */
  final String defaultSchema;

  Lakehouse(JsonNode described) {
    name = described.path("name").asText();
    id = described.path("id").asText();
    workspaceName = described.path("workspace_name").asText();
    workspaceId = described.path("workspace_id").asText();
    tablesFolder = new Path(new Path(described.path("url").asText()), "Tables");
    defaultSchema = described.path("default_schema").textValue();
  }

  /** Finds a lakehouse by name or id, or gives null. A null workspace is the configured one. */
  static Lakehouse find(String workspace, String name) {
    JsonNode described = lookUp("lakehouse", "name", name, "workspace", workspace);
    return described == null ? null : new Lakehouse(described);
  }

  static List<Lakehouse> inConfiguredWorkspace() {
    List<Lakehouse> all = new ArrayList<>();
    for (JsonNode described : listOf(lookUp("lakehouses"))) {
      all.add(new Lakehouse(described));
    }
    return all;
  }

  boolean hasSchemas() {
    return defaultSchema != null;
  }

  List<String> schemas() {
    List<String> names = new ArrayList<>();
    if (hasSchemas()) {
      names.add(defaultSchema);
      contents("schemas").forEach(schema -> names.add(schema.asText()));
    }
    return names;
  }

  /** The Delta tables of a schema, which is null where the lakehouse has none. Listing pins no table. */
  List<String> tables(String schema) {
    List<String> names = new ArrayList<>();
    for (JsonNode table : contents("tables")) {
      if (java.util.Objects.equals(table.path("schema").textValue(), schema)) {
        names.add(table.path("name").asText());
      }
    }
    return names;
  }

  /** The stored spelling of a Delta table, or null. */
  String findTable(String schema, String wanted) {
    JsonNode table = lookUp("find_table", "lakehouse", id, "workspace", workspaceId, "schema", schema, "name", wanted);
    return table == null ? null : table.path("name").asText();
  }

  private Iterable<JsonNode> contents(String part) {
    JsonNode contents = lookUp("tables", "lakehouse", id, "workspace", workspaceId);
    return listOf(contents == null ? null : contents.path(part));
  }

  private static Iterable<JsonNode> listOf(JsonNode array) {
    return array == null ? new ArrayList<>() : array;
  }

  /** Null means "absent" and nothing else: an outage or a refused sign-in is thrown. */
  static JsonNode lookUp(String method, Object... params) {
    try {
      return Connection.find(method, params);
    } catch (IOException failure) {
      throw Scala.raise(failure);
    }
  }
}
