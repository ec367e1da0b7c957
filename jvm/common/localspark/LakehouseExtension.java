package localspark;

import org.apache.spark.sql.SparkSessionExtensions;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/** The entry in {@code spark.sql.extensions}. It comes last, so that its parser wraps Delta's. */
public final class LakehouseExtension extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  /** Spark makes extensions by reflection. */
  public LakehouseExtension() {}

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectParser(SparkVersion::parser);
    extensions.injectResolutionRule(TableLocations::new);
    return BoxedUnit.UNIT;
  }
}
