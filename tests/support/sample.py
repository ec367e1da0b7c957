"""The workspace that tests start from. delta-rs writes its tables, so making it needs no Spark."""

import pyarrow as pa
from deltalake import write_deltalake

WORKSPACE = "Analytics"
CUSTOMERS = [[1, "Ada", "London"], [2, "Grace", "New York"], [3, "Linus", "Helsinki"]]
ORDERS = [[10, 1, 25], [11, 1, 40], [12, 3, 15]]
REVENUE = [["EU", 80], ["US", 0]]
COUNTRIES_CSV = "code,name\nFI,Finland\nUK,United Kingdom\n"


def write_table(path, columns, rows, **options):
    """Commits rows to the Delta table at `path`; `options` are those of `write_deltalake`."""
    write_deltalake(path, pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in rows]), **options)


def make_workspace(root):
    """Makes `Sales` (no schemas) and `Gold` (schemas) under `root/Analytics`."""
    sales, gold = root / WORKSPACE / "Sales.Lakehouse", root / WORKSPACE / "Gold.Lakehouse"
    write_table(sales / "Tables/customers", ["id", "name", "city"], CUSTOMERS)
    write_table(sales / "Tables/orders", ["id", "customer_id", "amount"], ORDERS)
    write_table(gold / "Tables/dbo/revenue", ["region", "total"], REVENUE)
    (gold / "Files").mkdir()
    (sales / "Files/raw").mkdir(parents=True)
    (sales / "Files/raw/countries.csv").write_text(COUNTRIES_CSV)
