"""Tables on the emulated OneLake, and short ways to ask Spark about them."""

import json

from deltalake import DeltaTable

from tests.support.sample import write_table

HOST = "onelake.dfs.fabric.microsoft.com"
SALES_URL = f"abfss://Analytics@{HOST}/Sales.Lakehouse"
AB = [[1, "a"], [2, "b"]]
ABC = [*AB, [3, "c"]]


def append(folder, *rows, **options):
    """Commits `(id, v)` rows as another writer on OneLake would."""
    write_table(folder, ["id", "v"], rows, mode="append", **options)


def seed(server, *folders, **options):
    """Makes tables that hold `AB`, one row to a commit, and lets a running server see them."""
    for folder in folders:
        for row in AB:
            append(folder, row, **options)
    server.site.lsm("refresh")


def new_table(server, name, **options):
    """Seeds one table of the default lakehouse, and returns its folder on OneLake."""
    folder = server.site.sales / "Tables" / name
    seed(server, folder, **options)
    return folder


def stored_rows(folder):
    """What OneLake holds, read without our code."""
    return sorted([row["id"], row["v"]] for row in DeltaTable(folder).to_pyarrow_table(engine="datafusion").to_pylist())


def value(server, expression):
    """Evaluates Python in a cell."""
    source = f"import json; from delta import DeltaTable; print(json.dumps({expression}, default=str))"
    return json.loads(server.code(source))


def rows(server, table):
    return sorted(server.sql(f"SELECT * FROM {table}"))


def frame_rows(server, frame):
    return sorted(value(server, f"{frame}.collect()"))


def shadow(server, table):
    """The entry of `shadow_status` for a table, or None."""
    return next((entry for entry in server.call("shadow_status").data["tables"] if entry["table"] == table), None)
