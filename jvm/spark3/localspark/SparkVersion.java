package localspark;

import java.util.Collections;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.catalog.CatalogTable;
import org.apache.spark.sql.catalyst.catalog.CatalogTableType;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.types.StructType;
import scala.Option;
import scala.collection.immutable.List;

/** The few things that are spelled differently in each version of Spark, for Spark 3. */
final class SparkVersion {
  private SparkVersion() {}

  static ParserInterface parser(SparkSession session, ParserInterface inner) {
    return new LakehouseParser(session, inner) {};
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
        /* unsupportedFeatures */ none,
        /* tracksPartitionsInCatalog */ true,
        /* schemaPreservesCase */ true,
        /* ignoredProperties */ storage.properties(),
        /* viewOriginalText */ Option.empty());
  }
}
