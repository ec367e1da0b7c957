"""Stock Spark and Delta: reads lists of statements as JSON on stdin, and writes their rows to a file."""

import json
import os
import sys
from pathlib import Path

from local_spark_mcp.spark import SparkOptions, warm
from pyspark.sql import SparkSession

# Our package only finds Java and Delta's jars, which are on this machine already.
found = warm(SparkOptions(), archive=False)
jars = [jar for jar in found["class_path"].split(os.pathsep) if "/runtime/jars/" in jar]
confs = {
    "spark.driver.extraClassPath": os.pathsep.join(jars),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    # The rest only make it quick, and keep it on this machine.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "2",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}
scripts = json.load(sys.stdin)
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", JAVA_HOME=found["java_home"])
spark = SparkSession.builder.master("local[1]").config(map=confs).getOrCreate()
answers = {name: [spark.sql(sql).collect() for sql in script] for name, script in scripts.items()}
Path(sys.argv[1]).write_text(json.dumps(answers, default=str))
