package localspark;

import java.util.Collections;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.catalog.CatalogTable;
import org.apache.spark.sql.catalyst.catalog.CatalogTableType;
import org.apache.spark.sql.catalyst.parser.ParameterContext;
import org.apache.spark.sql.catalyst.parser.ParameterHandler;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;
import scala.Option;
import scala.Product;
import scala.collection.immutable.List;

/** The few things that are spelled differently in each version of Spark, for Spark 4. */
final class SparkVersion {
  private SparkVersion() {}

  static ParserInterface parser(SparkSession session, ParserInterface inner) {
    return new LakehouseParser(session, inner) {
      @Override
      public LogicalPlan parsePlanWithParameters(String sql, ParameterContext parameters) throws ParseException {
        return parsePlan(withParameters(sql, parameters));
      }

      @Override
      public StructType parseRoutineParam(String sql) throws ParseException {
        return delegate.parseRoutineParam(sql);
      }
    };
  }

  /** Does what Spark's own parser would: Delta's, which stands before it, does not pass the parameters on. */
  private static String withParameters(String sql, ParameterContext parameters) {
    // Each kind of context has its values first.
    boolean none = ((scala.collection.Iterable<?>) ((Product) parameters).productElement(0)).isEmpty();
    if (none || SQLConf.get().legacyParameterSubstitutionConstantsOnly()) {
      return sql;
    }
    return ParameterHandler.substituteParameters(sql, parameters)._1();
  }

  /** The catalog entry of a Delta table: a location, since the log holds all the rest. */
  static CatalogTable deltaTable(TableIdentifier name, CatalogStorageFormat storage) {
    List<String> none = Scala.toScala(Collections.emptyList());
    return new CatalogTable(
        name,
        CatalogTableType.MANAGED(),
        storage,
        new StructType(),
        /* provider */ Option.apply("delta"),
        /* partitionColumnNames */ none,
        /* bucketSpec */ Option.empty(),
        /* owner */ "",
        /* createTime */ System.currentTimeMillis(),
        /* lastAccessTime */ -1,
        /* createVersion */ "",
        /* properties */ storage.properties(),
        /* stats */ Option.empty(),
        /* viewText */ Option.empty(),
        /* comment */ Option.empty(),
        /* collation */ Option.empty(),
        /* unsupportedFeatures */ none,
        /* tracksPartitionsInCatalog */ true,
        /* schemaPreservesCase */ true,
        /* ignoredProperties */ storage.properties(),
        /* viewOriginalText */ Option.empty());
  }
}
