package localspark;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Does once what notebooks usually do, in a local folder, so that the JVM can list the classes that this takes. */
public final class Training {
  private static final String[] STATEMENTS = {
    "CREATE TABLE t PARTITIONED BY (part) TBLPROPERTIES ('delta.checkpointInterval' = 2) AS SELECT id, id % 2 AS part,"
        + " string(id) AS name, id / 3 AS ratio, decimal(id) AS amount, current_timestamp() AS at FROM range(20)",
    "INSERT INTO t SELECT * FROM t WHERE id = 1",
    "MERGE INTO t USING (SELECT * FROM t WHERE id > 15) s ON t.id = s.id + 2"
        + " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "UPDATE t SET name = upper(name) WHERE id = 3",
    "DELETE FROM t WHERE id = 4",
    "SELECT a.part, count(DISTINCT b.name), sum(a.amount), rank() OVER (ORDER BY a.part)"
        + " FROM t a JOIN t b USING (id) WHERE a.name LIKE '1%' GROUP BY a.part ORDER BY 1 LIMIT 10",
    "DESCRIBE HISTORY t",
    "SHOW TABLES",
  };

  private Training() {}

  /** Spark's confs come as system properties. */
  public static void main(String[] arguments) {
    SparkSession spark = SparkSession.builder().appName("training").getOrCreate();
    for (String statement : STATEMENTS) {
      spark.sql(statement).collectAsList();
    }
    Dataset<Row> rows = spark.table("t");
    rows.write().mode("overwrite").saveAsTable("copy");
    rows.coalesce(1).write().option("header", true).csv("csv");
    spark.read().option("header", true).option("inferSchema", true).csv("csv").show();
    spark.stop();
  }
}
