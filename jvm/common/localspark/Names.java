package localspark;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.internal.StaticSQLConf;
import scala.Option;

/** Folds Fabric's names of up to four parts into the {@code database.table} of Spark's session catalog. */
final class Names {
  static final String DEFAULT_FS = "fs.defaultFS";
  static final String SESSION_CATALOG = "spark_catalog";
  static final String DEFAULT_DATABASE = "default";

  private final SparkSession session;
  private final SQLConf conf;

  Names(SparkSession session, SQLConf conf) {
    this.session = session;
    this.conf = conf;
  }

  private String defaultFs() {
    return conf.getConfString(DEFAULT_FS, session.sparkContext().hadoopConfiguration().get(DEFAULT_FS));
  }

  /** The default lakehouse, or null. */
  Lakehouse home() {
    String[] ids = DefaultFileSystem.idsIn(defaultFs());
    return ids == null ? null : Lakehouse.find(ids[1], ids[0]);
  }

  /** The one spelling of a table's folder, since Delta compares locations as text. */
  String location(String location) {
    String absolute = absolute(location);
    if (!absolute.startsWith("abfs")) {
      return absolute;
    }
    return MirrorFileSystem.canonical(new Path(new Path(absolute), MirrorFileSystem.DELTA_LOG)).getParent().toString();
  }

  /** Completes a path that is relative to the default lakehouse. */
  private String absolute(String location) {
    Path root = DefaultFileSystem.rootIn(defaultFs());
    if (root == null || location.isEmpty()) {
      return location;
    }
    Path path = new Path(location);
    return path.isAbsolute() || path.toUri().getScheme() != null ? location : new Path(root, path).toString();
  }

  List<String> table(List<String> parts) {
    if (parts.size() < 2) {
      return parts;
    }
    String last = parts.get(parts.size() - 1);
    if (parts.size() == 2 && last.contains("/")) {
      return Arrays.asList(parts.get(0), tablePath(parts.get(0), last));
    }
    List<String> folded = new ArrayList<>(namespace(parts.subList(0, parts.size() - 1), false));
    folded.add(last);
    return folded;
  }

  TableIdentifier table(TableIdentifier identifier) {
    List<String> parts = Scala.toJava(identifier.nameParts());
    List<String> folded = table(parts);
    return folded.equals(parts) ? identifier : identifier(folded);
  }

  static TableIdentifier identifier(List<String> parts) {
    int count = parts.size();
    return new TableIdentifier(
        parts.get(count - 1),
        Option.apply(count > 1 ? parts.get(count - 2) : null),
        Option.apply(count > 2 ? parts.get(count - 3) : null));
  }

  /** Delta takes only absolute paths as names, and CONVERT TO DELTA needs the spelling that the log will have. */
  private String tablePath(String format, String path) {
    return format.equalsIgnoreCase("delta") || format.equalsIgnoreCase("parquet") ? location(path) : absolute(path);
  }

  /** With {@code creating}, one part names a schema of the default lakehouse even if there is none yet. */
  List<String> namespace(List<String> parts, boolean creating) {
    if (parts.isEmpty()) {
      return parts;
    }
    String first = parts.get(0);
    if (first.equalsIgnoreCase(SESSION_CATALOG)) {
      return parts.size() == 1 ? parts : Arrays.asList(first, database(parts.subList(1, parts.size()), creating));
    }
    return belongsToSpark(parts) ? parts : Collections.singletonList(database(parts, creating));
  }

  private boolean belongsToSpark(List<String> parts) {
    String first = parts.get(0);
    return conf.contains("spark.sql.catalog." + first)
        || first.equalsIgnoreCase(conf.getConf(StaticSQLConf.GLOBAL_TEMP_DATABASE()))
        || (parts.size() == 2 && first.equalsIgnoreCase("system"))
        || !session.sessionState().catalogManager().currentCatalog().name().equals(SESSION_CATALOG);
  }

  private String database(List<String> parts, boolean creating) {
    Lakehouse home = home();
    String first = parts.get(0);
    boolean mayBeNew =
        creating && parts.size() == 1 && home != null && home.hasSchemas() && !first.equalsIgnoreCase(DEFAULT_DATABASE);
    // A new schema may have the name of a lakehouse.
    Database found = mayBeNew && !first.contains(Database.SEPARATOR) ? null : Database.find(parts, home);
    if (found == null && mayBeNew) {
      found = Database.of(home, first);
    }
    if (found == null && creating && (parts.size() > 1 || home != null)) {
      throw new IllegalArgumentException(
          "cannot create the schema " + String.join(".", parts) + ": it is not in a lakehouse that has schemas. "
              + "Name one, as in CREATE SCHEMA lakehouse." + parts.get(parts.size() - 1));
    }
    // An unknown name stays in one piece, so that Spark reports it as not found and not as malformed.
    return found == null ? String.join(".", parts) : unambiguous(found, home).name;
  }

  /** Spark and Delta parse some folded names again, which must not turn a lakehouse into a schema of its name. */
  private static Database unambiguous(Database database, Lakehouse home) {
    boolean atRisk = database.schema == null && home != null && home.hasSchemas();
    Database again = atRisk ? Database.find(Collections.singletonList(database.name), home) : null;
    return again == null || again.sameFolderAs(database) ? database : Database.aliasOf(database.lakehouse);
  }

  /** A lakehouse named without its workspace. The default one may be outside the configured workspace. */
  Lakehouse sibling(String name) {
    Lakehouse home = home();
    return home != null && home.name.equals(name) ? home : Lakehouse.find(null, name);
  }
}
