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

# CELL ********************

%run Shared

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }

# CELL ********************

import pandas as pd

sheet = pd.read_excel("/lakehouse/default/Files/landing/customers.xlsx")
snake_case(spark.createDataFrame(sheet)).write.mode("overwrite").saveAsTable("dbo.customers")
notebookutils.notebook.exit(len(sheet))

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }
