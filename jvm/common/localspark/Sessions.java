package localspark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.delta.DeltaLog;
import scala.Option;

/** What the Python package asks of Spark sessions. */
public final class Sessions {
  private static final Set<SparkSession> ALL = Collections.newSetFromMap(new WeakHashMap<>());

  private Sessions() {}

  /** Readies a session for lakehouse names. One from {@code newSession()} starts in the context's lakehouse. */
  static void prepare(SparkSession session) {
    attach(session);
    if (session.sessionState().catalog().getCurrentDatabase().equals(Names.DEFAULT_DATABASE)) {
      Lakehouse home = names(session).home();
      if (home != null) {
        session.sessionState().catalog().setCurrentDatabase(Database.of(home, null).name);
      }
    }
  }

  private static void attach(SparkSession session) {
    LakehouseCatalog.install(session);
    synchronized (ALL) {
      ALL.add(session);
    }
    // Delta's catalog binds for good to whichever session is active when it is first loaded.
    Option<? extends SparkSession> active = SparkSession.getActiveSession();
    SparkSession.setActiveSession(session);
    try {
      session.sessionState().catalogManager().v2SessionCatalog();
    } finally {
      SparkSession.setActiveSession(active.isDefined() ? active.get() : null);
    }
  }

  private static Names names(SparkSession session) {
    return new Names(session, session.sessionState().conf());
  }

  /**
   * Sets a session's default lakehouse (none for a null id) and current schema (the default for null). Returns the
   * session's {@code fs.defaultFS}.
   */
  public static String useLakehouse(SparkSession session, String workspaceId, String id, String schema) {
    attach(session);
    Lakehouse lakehouse = id == null ? null : Lakehouse.find(workspaceId, id);
    if (id != null && lakehouse == null) {
      throw new IllegalArgumentException("there is no lakehouse " + id + " in the workspace " + workspaceId);
    }
    String database = lakehouse == null ? Names.DEFAULT_DATABASE : Database.of(lakehouse, schema).name;
    session.sessionState().catalogManager().setCurrentCatalog(Names.SESSION_CATALOG);
    session.sessionState().catalogManager().setCurrentNamespace(new String[] {database});
    String defaultFs = DefaultFileSystem.settingFor(lakehouse);
    session.conf().set(Names.DEFAULT_FS, defaultFs);
    return defaultFs;
  }

  /** Gives this thread's jobs to a cell, in one call since every cell waits for it. {@code tags} has commas between. */
  public static Thread beginCell(SparkSession session, String group, String description, String tags) {
    SparkSession.setActiveSession(session);
    session.sparkContext().setJobGroup(group, description, true);
    // Unlike the group, a tag is not replaced by a cell that names its own jobs.
    session.sparkContext().clearJobTags();
    for (String tag : tags.split(",")) {
      session.sparkContext().addJobTag(tag);
    }
    return Thread.currentThread();
  }

  /** Makes a session the one that {@code getOrCreate} returns, and its lakehouse that of RDDs. */
  public static void makeDefault(SparkSession session) {
    SparkSession.setDefaultSession(session);
    session.sparkContext().hadoopConfiguration().set(Names.DEFAULT_FS, session.conf().get(Names.DEFAULT_FS));
  }

  /** Folds and quotes the name of a schema, which the parser cannot tell from that of a table. */
  public static String foldSchema(SparkSession session, String name) {
    prepare(session);
    // Lenient on purpose: Spark's catalog methods accept names that need backticks without them.
    List<String> parts = Scala.toJava(UnresolvedAttribute.parseAttributeName(name));
    return FabricSyntax.quote(names(session).namespace(parts, false));
  }

  /** A table's folder as {@link Names#location} spells it. */
  public static String location(SparkSession session, String path) {
    return names(session).location(path);
  }

  /** A database's name with the capitals that Spark dropped. */
  public static String spelling(String database) {
    Database known = Database.known(database);
    return known == null ? database : known.spelling;
  }

  /** MANAGED, EXTERNAL or VIEW for a table that was just listed, without reading it. */
  public static String tableType(SparkSession session, String database, String table) {
    return ((LakehouseCatalog) session.sharedState().externalCatalog().unwrapped()).tableType(database, table).name();
  }

  /** Forgets all that Spark and Delta hold of any table. */
  public static void clearCaches() {
    List<SparkSession> sessions;
    synchronized (ALL) {
      sessions = new ArrayList<>(ALL);
    }
    for (SparkSession session : sessions) {
      session.sharedState().cacheManager().clearCache();
      session.sessionState().catalog().invalidateAllCachedTables();
    }
    DeltaLog.clearCache();
  }
}
