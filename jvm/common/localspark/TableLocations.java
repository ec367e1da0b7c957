package localspark;

import java.net.URI;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.catalog.CatalogTable;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SetTableLocation;
import org.apache.spark.sql.catalyst.plans.logical.TableSpecBase;
import org.apache.spark.sql.catalyst.rules.Rule;

/**
 * Makes the location of a new table relative to the default lakehouse, where Spark would start from the database's
 * folder. As an analyzer rule it serves the DataFrame interface, whose plans are not parsed.
 */
final class TableLocations extends Rule<LogicalPlan> {
  private final SparkSession session;

  TableLocations(SparkSession session) {
    this.session = session;
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    Names names = new Names(session, session.sessionState().conf());
    return (LogicalPlan) Trees.mapParts(plan, field -> qualify(field, names));
  }

  /** Gives {@code node} itself unless it holds a location in another spelling. */
  static Object qualify(Object node, Names names) {
    if (node instanceof TableSpecBase) {
      Object location = ((TableSpecBase) node).location();
      return Trees.with(node, "location", Trees.mapParts(location, path -> names.location((String) path)));
    }
    if (node instanceof SetTableLocation) {
      return Trees.with(node, "location", names.location(((SetTableLocation) node).location()));
    }
    if (node instanceof CatalogTable) {
      CatalogStorageFormat storage = ((CatalogTable) node).storage();
      Object location = Trees.mapParts(storage.locationUri(), uri -> qualify((URI) uri, names));
      return Trees.with(node, "storage", Trees.with(storage, "locationUri", location));
    }
    return node;
  }

  private static URI qualify(URI location, Names names) {
    return location.isAbsolute() ? location : new Path(names.location(new Path(location).toString())).toUri();
  }
}
