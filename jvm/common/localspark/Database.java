package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.hadoop.fs.Path;

/**
 * A folder of tables under the one-part name that Spark's session catalog needs: {@code lakehouse}, {@code
 * lakehouse__schema}, and the same after {@code workspace__} outside the configured workspace. A name means the same
 * folder in every Spark session, for the life of the JVM.
 */
final class Database {
  static final String SEPARATOR = "__";

  /** Names may hold the separator themselves, so the ones given out are recorded and not parsed back. */
  private static final Map<String, Database> NAMED = new HashMap<>();

  private static volatile String configuredWorkspace;

  final Lakehouse lakehouse;
  /** Null where the lakehouse has no schemas. */
  final String schema;
  /** The name with the capitals of the lakehouse and schema. */
  final String spelling;
  /** The name in lower case, as Spark keeps it. */
  final String name;

  private Database(Lakehouse lakehouse, String schema, String spelling) {
    this.lakehouse = lakehouse;
    this.schema = schema;
    this.spelling = spelling;
    name = lower(spelling);
  }

  /** A schema, which need not exist yet; null stands for the default one. */
  static Database of(Lakehouse lakehouse, String schema) {
    if (schema == null || !lakehouse.hasSchemas()) {
      return stored(lakehouse, lakehouse.defaultSchema);
    }
    JsonNode found = ask(Arrays.asList(lakehouse.workspaceId, lakehouse.id, schema), null);
    return stored(lakehouse, found == null ? schema : found.path("schema").asText());
  }

  private static Database stored(Lakehouse lakehouse, String schema) {
    return register(lakehouse, schema, schema == null ? "" : SEPARATOR + schema);
  }

  /** A second name for a lakehouse without schemas, for when a schema has taken its own. */
  static Database aliasOf(Lakehouse lakehouse) {
    return register(lakehouse, null, SEPARATOR + "dbo");
  }

  private static Database register(Lakehouse lakehouse, String schema, String suffix) {
    String prefix = lakehouse.workspaceId.equals(configuredWorkspace()) ? "" : lakehouse.workspaceName + SEPARATOR;
    // Spark creates only databases whose names are word characters.
    String wanted = (prefix + lakehouse.name + suffix).replaceAll("\\W", "_");
    synchronized (NAMED) {
      Database database = new Database(lakehouse, schema, wanted);
      for (int n = 2; !database.sameFolderAs(NAMED.getOrDefault(database.name, database)); n++) {
        database = new Database(lakehouse, schema, wanted + "_" + n);
      }
      NAMED.put(database.name, database);
      return database;
    }
  }

  private static String configuredWorkspace() {
    if (configuredWorkspace == null) {
      JsonNode info = Lakehouse.lookUp("info");
      configuredWorkspace = info.path("workspace").path("id").asText();
    }
    return configuredWorkspace;
  }

  boolean sameFolderAs(Database other) {
    return lakehouse.id.equals(other.lakehouse.id)
        && (schema == null ? other.schema == null : schema.equalsIgnoreCase(other.schema));
  }

  /** The database that has been given this name, or null. */
  static Database known(String name) {
    synchronized (NAMED) {
      return NAMED.get(lower(name));
    }
  }

  /** What the parts before a table's name mean where {@code home}, which may be null, is the default lakehouse. */
  static Database find(List<String> parts, Lakehouse home) {
    JsonNode found = ask(parts, home);
    Database meant =
        found == null ? null : stored(new Lakehouse(found.path("lakehouse")), found.path("schema").textValue());
    String name = parts.get(0);
    // A name that was given out yields only to a lakehouse or a schema that is really called so.
    boolean isPlain =
        meant != null && (name.equalsIgnoreCase(meant.lakehouse.name) || name.equalsIgnoreCase(meant.schema));
    Database known = parts.size() == 1 && !isPlain ? known(name) : null;
    return known == null ? meant : known;
  }

  private static JsonNode ask(List<String> parts, Lakehouse home) {
    return home == null
        ? Lakehouse.lookUp("namespace", "parts", parts)
        : Lakehouse.lookUp("namespace", "parts", parts, "lakehouse", home.id, "workspace", home.workspaceId);
  }

  /** Whether this is the part of a lakehouse that always exists, and cannot be dropped. */
  boolean isDefault() {
    return schema == null || schema.equals(lakehouse.defaultSchema);
  }

  boolean exists() {
    return isDefault() || Lakehouse.lookUp("stat", "path", folder().toString()) != null;
  }

  Path folder() {
    return schema == null ? lakehouse.tablesFolder : MirrorFileSystem.child(lakehouse.tablesFolder, schema);
  }

  static String lower(String name) {
    return name.toLowerCase(Locale.ROOT);
  }
}
