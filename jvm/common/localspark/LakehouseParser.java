package localspark;

import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.UnresolvedRelation;
import org.apache.spark.sql.catalyst.analysis.UnresolvedTable;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.plans.logical.DeleteFromTable;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.TruncateTable;
import org.apache.spark.sql.delta.DeltaTableUtils;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** Wraps Delta's and Spark's parsers, through which every name passes, whether from SQL or from a method call. */
abstract class LakehouseParser implements ParserInterface {
  final ParserInterface delegate;
  private final SparkSession session;
  private volatile boolean prepared;

  LakehouseParser(SparkSession session, ParserInterface delegate) {
    this.session = session;
    this.delegate = delegate;
  }

  private Names names() {
    return names(session.sessionState().conf());
  }

  private Names names(SQLConf conf) {
    // Not in the constructor, which Spark calls while it builds the state that this needs.
    if (!prepared) {
      Sessions.prepare(session);
      prepared = true;
    }
    return new Names(session, conf);
  }

  @Override
  public LogicalPlan parsePlan(String sql) throws ParseException {
    Names names = names();
    LogicalPlan plan;
    try {
      plan = delegate.parsePlan(sql);
    } catch (Exception refused) {
      // Not only ParseException: Delta 4 fails with an internal error as it refuses a four-part name.
      String rewritten = FabricSyntax.withFoldedNames(FabricSyntax.withoutVorder(sql), names);
      if (rewritten.equals(sql)) {
        throw refused;
      }
      plan = delegate.parsePlan(rewritten);
    }
    return truncateAsDelete(new PlanFolder(names).fold(plan));
  }

  /** Fabric truncates Delta tables; open-source Delta only deletes from them. */
  private LogicalPlan truncateAsDelete(LogicalPlan plan) {
    if (!(plan instanceof TruncateTable) || !(((TruncateTable) plan).table() instanceof UnresolvedTable)) {
      return plan;
    }
    List<String> name = Trees.strings(((UnresolvedTable) ((TruncateTable) plan).table()).multipartIdentifier());
    TableIdentifier table = Names.identifier(name);
    if (!DeltaTableUtils.isValidPath(table) && !DeltaTableUtils.isDeltaTable(session, table)) {
      return plan;
    }
    LogicalPlan relation = new UnresolvedRelation(Scala.toScala(name), CaseInsensitiveStringMap.empty(), false);
    return new DeleteFromTable(relation, Literal.TrueLiteral());
  }

  /** Spark parses the text of a view here, under the confs, and so the default lakehouse, of its creation. */
  @Override
  public LogicalPlan parseQuery(String sql) throws ParseException {
    return new PlanFolder(names(SQLConf.get())).fold(delegate.parseQuery(sql));
  }

  @Override
  public scala.collection.immutable.List<String> parseMultipartIdentifier(String name) throws ParseException {
    return Scala.toScala(names().table(Scala.toJava(delegate.parseMultipartIdentifier(name))));
  }

  @Override
  public TableIdentifier parseTableIdentifier(String name) throws ParseException {
    List<String> parts = Scala.toJava(parseMultipartIdentifier(name));
    boolean inSessionCatalog = parts.size() <= 2 || parts.get(0).equalsIgnoreCase(Names.SESSION_CATALOG);
    return inSessionCatalog ? Names.identifier(parts) : delegate.parseTableIdentifier(name);
  }

  /** An expression can name tables in a subquery. */
  @Override
  public Expression parseExpression(String sql) throws ParseException {
    return new PlanFolder(names()).fold(delegate.parseExpression(sql));
  }

  @Override
  public FunctionIdentifier parseFunctionIdentifier(String name) throws ParseException {
    return delegate.parseFunctionIdentifier(name);
  }

  @Override
  public StructType parseTableSchema(String sql) throws ParseException {
    return delegate.parseTableSchema(sql);
  }

  @Override
  public DataType parseDataType(String sql) throws ParseException {
    return delegate.parseDataType(sql);
  }
}
