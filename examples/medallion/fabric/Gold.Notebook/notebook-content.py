# Fabric notebook source

# METADATA ********************

# META {
# META   "kernel_info": {
# META     "name": "synapse_pyspark"
# META   },
# META   "dependencies": {
# META     "lakehouse": {
# META       "default_lakehouse_name": "Gold"
# META     }
# META   }
# META }

# CELL ********************

# MAGIC %%sql
# MAGIC CREATE SCHEMA IF NOT EXISTS Gold.sales;
# MAGIC
# MAGIC CREATE OR REPLACE TABLE Gold.sales.revenue_by_region AS
# MAGIC SELECT region, count(*) AS orders, sum(amount) AS revenue
# MAGIC FROM Silver.sales.orders
# MAGIC WHERE status = 'paid'
# MAGIC GROUP BY region

# METADATA ********************

# META {
# META   "language": "sparksql",
# META   "language_group": "synapse_pyspark"
# META }
