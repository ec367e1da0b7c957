"""What runs both in local mode and on the cluster."""

import pyarrow as pa
from deltalake import write_deltalake

TABLES = ["cluster_sales", "cluster_shops"]
JOIN = """
    SELECT /*+ MERGE(h) */ h.region, count(*) AS n, sum(s.amount) AS total
    FROM cluster_sales s JOIN cluster_shops h ON s.shop = h.shop GROUP BY h.region ORDER BY h.region
"""
# `{amount}` is evaluated by the tasks that write the new files.
MERGE = """
    MERGE INTO cluster_sales t USING (SELECT id * 3 AS id FROM range(1000)) s ON t.id = s.id
    WHEN MATCHED AND s.id % 2 = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = {amount} + 1000
    WHEN NOT MATCHED THEN INSERT (id, shop, amount) VALUES (s.id, 0, -1)
"""
ROWS = "print([tuple(row) for row in sorted(spark.table('cluster_sales').collect())])"


def write_tables(lakehouse):
    for first in range(0, 2000, 500):
        ids = range(first, first + 500)
        rows = {"id": ids, "shop": [n % 50 for n in ids], "amount": [n * 7 % 100 for n in ids]}
        write_deltalake(lakehouse / "Tables/cluster_sales", pa.table(rows), mode="append")
    shops = pa.table({"shop": range(50), "region": [f"région {n % 4}" for n in range(50)]})
    write_deltalake(lakehouse / "Tables/cluster_shops", shops)


def rows(server):
    return server.call("run_code", code=ROWS, max_bytes=1 << 20).data["stdout"]
