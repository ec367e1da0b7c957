# Fabric notebook source

# METADATA ********************

# META {
# META   "kernel_info": {
# META     "name": "synapse_pyspark"
# META   },
# META   "dependencies": {}
# META }

# MARKDOWN ********************

# Functions that the other notebooks take in with `%run`.

# CELL ********************

from delta.tables import DeltaTable
from pyspark.sql import Window
from pyspark.sql import functions as F


def snake_case(frame):
    return frame.toDF(*(name.lower().replace(" ", "_") for name in frame.columns))


def latest(frame, key, order):
    rank = F.row_number().over(Window.partitionBy(key).orderBy(F.desc(order)))
    return frame.withColumn("rank", rank).where("rank = 1").drop("rank")


def upsert(frame, table, key):
    if not spark.catalog.tableExists(table):
        frame.limit(0).write.saveAsTable(table)
    merge = DeltaTable.forName(spark, table).alias("old").merge(frame.alias("new"), f"old.{key} = new.{key}")
    merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }
