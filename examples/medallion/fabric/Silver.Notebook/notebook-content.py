# Fabric notebook source

# METADATA ********************

# META {
# META   "kernel_info": {
# META     "name": "synapse_pyspark"
# META   },
# META   "dependencies": {
# META     "lakehouse": {
# META       "default_lakehouse_name": "Silver"
# META     }
# META   }
# META }

# PARAMETERS CELL ********************

files = 0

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

orders = latest(spark.table("Bronze.dbo.orders"), "order_id", "sent_at").select(
    F.col("order_id").cast("long"),
    F.col("customer_id").cast("long"),
    F.to_date("ordered_on").alias("ordered_on"),
    F.col("amount").cast("decimal(12,2)"),
    "status",
)
spark.sql("CREATE SCHEMA IF NOT EXISTS Silver.sales")
upsert(orders.join(spark.table("Bronze.dbo.customers"), "customer_id"), "Silver.sales.orders", "order_id")
print(f"merged the orders of {files} files")

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }
