# Fabric notebook source

# METADATA ********************

# META {
# META   "kernel_info": {
# META     "name": "synapse_pyspark"
# META   },
# META   "dependencies": {
# META     "lakehouse": {
# META       "default_lakehouse_name": "Bronze"
# META     }
# META   }
# META }

# PARAMETERS CELL ********************

folder = "Files/landing/orders"

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }

# CELL ********************

%run Shared

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }

# CELL ********************

files = [file.path for file in notebookutils.fs.ls(folder) if file.name.endswith(".csv")]
orders = snake_case(spark.read.csv(files, header=True))
orders.write.mode("overwrite").saveAsTable("dbo.orders")
notebookutils.notebook.exit(len(files))

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }
