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

# MARKDOWN ********************

# # From landing files to a report
#
# The two bronze loads run side by side. Silver and gold name their tables in full, so they run in any lakehouse.

# CELL ********************

root = {"useRootDefaultLakehouse": True}
dag = {
    "activities": [
        {"name": "orders", "path": "Bronze orders"},
        {"name": "customers", "path": "Bronze customers"},
        {
            "name": "silver",
            "path": "Silver",
            "args": {"files": "@activity('orders').exitValue()", **root},
            "dependencies": ["orders", "customers"],
        },
        {"name": "gold", "path": "Gold", "args": root, "dependencies": ["silver"]},
    ]
}
for activity in dag["activities"]:
    activity["timeoutPerCellInSeconds"] = 600
results = notebookutils.notebook.runMultiple(dag)

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }

# CELL ********************

revenue = spark.table("Gold.sales.revenue_by_region").orderBy("region")
display(revenue)

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }

# CELL ********************

import matplotlib.pyplot as plt

report = revenue.toPandas().astype({"revenue": float})
report.plot.bar(x="region", y="revenue", title="Revenue by region", legend=False, rot=0)
plt.show()

notebookutils.fs.mkdirs("Files/reports")
report.to_excel("/lakehouse/default/Files/reports/revenue.xlsx", index=False)
notebookutils.notebook.exit(f"{report['orders'].sum()} paid orders")

# METADATA ********************

# META {
# META   "language": "python",
# META   "language_group": "synapse_pyspark"
# META }
