package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.reflect.Field;
import java.net.URI;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.catalog.CatalogDatabase;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.catalog.CatalogTable;
import org.apache.spark.sql.catalyst.catalog.CatalogTableType;
import org.apache.spark.sql.catalyst.catalog.ExternalCatalogWithListener;
import org.apache.spark.sql.catalyst.catalog.InMemoryCatalog;
import org.apache.spark.sql.catalyst.util.StringUtils;
import org.apache.spark.sql.errors.QueryCompilationErrors$;
import org.apache.spark.sql.internal.SharedState;
import scala.Option;
import scala.collection.immutable.List;

/**
 * Spark's metastore, with storage as the truth: a Delta folder is a table from the moment it is there until it is
 * gone, whoever wrote or removed it. Views, external tables and other formats are kept in memory.
 *
 * <p>It sits below both of Spark's catalog interfaces, because Delta bypasses any subclass of its own catalog.
 */
final class LakehouseCatalog extends InMemoryCatalog {
  /** Spark's own {@code default} database, in a temporary folder. */
  private final CatalogDatabase scratch;
  private final String globalTempDatabase;
  private final Map<String, URI> folders = new HashMap<>();

  private LakehouseCatalog(SparkSession session, Configuration hadoop, CatalogDatabase scratch) {
    super(session.sparkContext().getConf(), hadoop);
    this.scratch = scratch;
    globalTempDatabase = session.conf().get("spark.sql.globalTempDatabase");
    super.createDatabase(scratch, true);
  }

  /** Spark has no setting for a metastore class, so the one that it made is replaced. */
  static void install(SparkSession session) {
    SharedState shared = session.sharedState();
    synchronized (LakehouseCatalog.class) {
      ExternalCatalogWithListener holder = shared.externalCatalog();
      if (holder.unwrapped() instanceof LakehouseCatalog) {
        return;
      }
      try {
        Field delegate = ExternalCatalogWithListener.class.getDeclaredField("delegate");
        delegate.setAccessible(true);
        delegate.set(
            holder, new LakehouseCatalog(session, shared.hadoopConf(), holder.getDatabase(Names.DEFAULT_DATABASE)));
      } catch (ReflectiveOperationException changed) {
        throw new IllegalStateException("this version of Spark cannot resolve lakehouse names", changed);
      }
    }
  }

  /** The lakehouse folder behind a database name, or null for a database of Spark's own. */
  private Database inLakehouse(String db) {
    Database known = Database.known(db);
    if (known != null || super.databaseExists(db) || db.equalsIgnoreCase(globalTempDatabase)) {
      return known;
    }
    return Database.find(Collections.singletonList(db), null);
  }

  /** The name under which a database is kept, entering it at first sight. */
  private String key(String db) {
    Database database = inLakehouse(db);
    if (database == null) {
      return db;
    }
    URI folder = database.folder().toUri();
    synchronized (this) {
      if (!folder.equals(folders.put(database.name, folder))) {
        // Entered at a local folder and then moved, since createDatabase makes the folder and looking must not write.
        super.createDatabase(new CatalogDatabase(database.name, "", scratch.locationUri(), scratch.properties()), true);
        super.alterDatabase(new CatalogDatabase(database.name, "", folder, scratch.properties()));
      }
    }
    return database.name;
  }

  /** The inherited methods check again while they hold the lock, which is no time to wait for the network. */
  private boolean isInnerCheck() {
    return Thread.holdsLock(this);
  }

  @Override
  public boolean databaseExists(String db) {
    if (isInnerCheck()) {
      return super.databaseExists(db);
    }
    Database database = Database.known(key(db));
    return database == null ? super.databaseExists(db) : database.exists();
  }

  @Override
  public CatalogDatabase getDatabase(String db) {
    return super.getDatabase(key(db));
  }

  @Override
  public List<String> listDatabases() {
    Set<String> names = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    for (Lakehouse lakehouse : Lakehouse.inConfiguredWorkspace()) {
      names.add(lakehouse.name);
      lakehouse.schemas().forEach(schema -> names.add(Database.of(lakehouse, schema).spelling));
    }
    boolean anyLakehouse = !names.isEmpty();
    for (String db : Scala.toJava(super.listDatabases())) {
      if (Database.known(db) == null && !(anyLakehouse && db.equals(scratch.name()))) {
        names.add(db);
      }
    }
    return Scala.toScala(new ArrayList<>(names));
  }

  @Override
  public List<String> listDatabases(String pattern) {
    return Scala.toList(StringUtils.filterPattern(listDatabases(), pattern));
  }

  @Override
  public void createDatabase(CatalogDatabase definition, boolean ignoreIfExists) {
    Database database = inLakehouse(definition.name());
    if (database != null && !database.exists()) {
      change("mkdirs", "path", database.folder().toString());
    } else {
      key(definition.name());
      super.createDatabase(definition, ignoreIfExists);
    }
  }

  @Override
  public void dropDatabase(String db, boolean ignoreIfNotExists, boolean cascade) {
    Database database = inLakehouse(db);
    if (database == null) {
      super.dropDatabase(db, ignoreIfNotExists, cascade);
    } else if (database.isDefault()) {
      throw new IllegalArgumentException(
          "cannot drop " + database.spelling + ": it is a lakehouse or its default schema. Drop its tables instead");
    } else if (database.exists()) {
      String key = key(db);
      JsonNode stored = Lakehouse.lookUp("list", "path", database.folder().toString());
      if (!cascade && ((stored != null && stored.size() > 0) || listTables(key).nonEmpty())) {
        throw Scala.raise(QueryCompilationErrors$.MODULE$.cannotDropNonemptyDatabaseError(db));
      }
      change("delete", "path", database.folder().toString(), "recursive", true);
      Scala.toJava(super.listTables(key)).forEach(table -> forget(key, table));
    }
  }

  @Override
  public boolean tableExists(String db, String table) {
    String key = isInnerCheck() ? db : key(db);
    Database database = Database.known(key);
    if (database == null || isInnerCheck()) {
      return super.tableExists(key, table);
    }
    if (Callers.deltaIsRegisteringTable()) {
      // Its first commit is stored already, and would be taken for a table that was there before.
      return false;
    }
    return refresh(database, table);
  }

  /** Brings the entry for one table in line with storage, and says whether there is one. */
  private boolean refresh(Database database, String table) {
    CatalogTable entry = entry(database.name, table);
    if (entry != null) {
      if (!isManaged(entry) || Lakehouse.lookUp("stat", "path", new Path(entry.location()).toString()) != null) {
        return true;
      }
      forget(database.name, table);
    }
    String stored = database.exists() ? database.lakehouse.findTable(database.schema, table) : null;
    if (stored == null || !hasCommit(MirrorFileSystem.child(database.folder(), stored))) {
      return false;
    }
    // Not the URL that the daemon resolved: dropping a shortcut must remove the link and not its target.
    URI location = MirrorFileSystem.child(database.folder(), stored).toUri();
    CatalogStorageFormat empty = CatalogStorageFormat.empty();
    CatalogStorageFormat storage =
        empty.copy(Option.apply(location), Option.empty(), Option.empty(), Option.empty(), false, empty.properties());
    super.createTable(SparkVersion.deltaTable(new TableIdentifier(table, Option.apply(database.name)), storage), true);
    return true;
  }

  /** A first write that fails leaves a log without one. Looking pins the table, which is about to be read anyway. */
  private static boolean hasCommit(Path table) {
    JsonNode log = Lakehouse.lookUp("list", "path", new Path(table, MirrorFileSystem.DELTA_LOG).toString(), "from", "0");
    return log != null && log.size() > 0 && Character.isDigit(log.get(0).path("name").asText().charAt(0));
  }

  private synchronized CatalogTable entry(String key, String table) {
    return super.tableExists(key, table) ? super.getTable(key, table) : null;
  }

  /** Removes an entry and leaves its files. */
  private synchronized void forget(String key, String table) {
    CatalogTable entry = entry(key, table);
    if (entry != null) {
      super.alterTable(Trees.with(entry, "tableType", CatalogTableType.EXTERNAL()));
      super.dropTable(key, table, true, false);
    }
  }

  /** A stored table that has no entry yet is a managed one. */
  CatalogTableType tableType(String db, String table) {
    CatalogTable entry = entry(key(db), table);
    return entry == null ? CatalogTableType.MANAGED() : entry.tableType();
  }

  private static boolean isManaged(CatalogTable table) {
    return table.tableType().equals(CatalogTableType.MANAGED());
  }

  @Override
  public CatalogTable getTable(String db, String table) {
    String key = key(db);
    if (!super.tableExists(key, table)) {
      tableExists(key, table);
    }
    return super.getTable(key, table);
  }

  @Override
  public List<String> listTables(String db) {
    String key = key(db);
    Database database = Database.known(key);
    Set<String> names = new TreeSet<>();
    if (database != null) {
      names.addAll(database.lakehouse.tables(database.schema));
    }
    Set<String> stored = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    stored.addAll(names);
    for (String table : Scala.toJava(super.listTables(key))) {
      if (!stored.contains(table) && tableExists(key, table)) {
        names.add(table);
      }
    }
    return Scala.toScala(new ArrayList<>(names));
  }

  /** The inherited method would call {@link #listTables(String)} with the lock held. */
  @Override
  public List<String> listTables(String db, String pattern) {
    return Scala.toList(StringUtils.filterPattern(listTables(db), pattern));
  }

  @Override
  public List<String> listViews(String db, String pattern) {
    return Scala.toList(super.listViews(key(db), pattern));
  }

  @Override
  public void createTable(CatalogTable definition, boolean ignoreIfExists) {
    String key = key(definition.database());
    synchronized (this) {
      if (Database.known(key) != null && Callers.deltaIsRegisteringTable()) {
        // Another thread may have come upon the first commit.
        forget(key, definition.identifier().table());
      }
      super.createTable(definition, ignoreIfExists);
    }
  }

  @Override
  public void dropTable(String db, String table, boolean ignoreIfNotExists, boolean purge) {
    String key = key(db);
    CatalogTable entry = Database.known(key) != null && tableExists(key, table) ? entry(key, table) : null;
    if (entry != null && isManaged(entry)) {
      change("delete", "path", new Path(entry.location()).toString(), "recursive", true);
      forget(key, table);
    } else {
      super.dropTable(key, table, ignoreIfNotExists, purge);
    }
  }

  @Override
  public void renameTable(String db, String oldName, String newName) {
    String key = key(db);
    tableExists(key, oldName);
    tableExists(key, newName);
    super.renameTable(key, oldName, newName);
  }

  /** Calls the daemon directly, since Spark would bury its reason for a refusal under a message of its own. */
  private static void change(String method, Object... params) {
    try {
      Connection.ask(method, params);
    } catch (IOException failure) {
      throw Scala.raise(failure);
    }
  }
}
