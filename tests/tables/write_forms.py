"""Every way to write through Spark, each with a table of its own that starts out holding `AB`."""

from dataclasses import dataclass

from tests.tables.lake import AB, ABC, SALES_URL

PRELUDE = """
from delta import DeltaTable
new = spark.sql("SELECT 3L AS id, 'c' AS v")
hadoop = sc._jvm.org.apache.hadoop.fs
"""


@dataclass
class Form:
    """A cell, and the rows that the query `check` gives after it."""

    table: str
    code: str
    check: str
    expected: list


def form(table, code, expected, check="SELECT * FROM {t}", target=None):
    """In the texts, `{t}` is the table as SQL names it, `{new}` a table that is not there, and `{url}` a path."""
    url = f"{SALES_URL}/Tables/w_{table}"
    names = {"t": f"Analytics.Sales.dbo.w_{table}", "new": f"Sales.w_{table}_new", "url": url}
    if target == "path":
        names |= {"t": f"delta.`{url}`", "new": f"delta.`{url}_new`"}
    return Form(f"w_{table}", PRELUDE + code.format(**names), check.format(**names), expected)


NEW = "SELECT * FROM {new}"
UPSERT = "USING (SELECT * FROM VALUES (2, 'B'), (3, 'c') AS x(id, v)) s ON t.id = s.id "
UPSERT += "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
STATEMENTS = {
    "insert": ("INSERT INTO {t} VALUES (3, 'c')", ABC),
    "overwrite": ("INSERT OVERWRITE {t} VALUES (3, 'c')", [[3, "c"]]),
    "update": ("UPDATE {t} SET v = 'B' WHERE id = 2", [[1, "a"], [2, "B"]]),
    "delete": ("DELETE FROM {t} WHERE id = 2", AB[:1]),
    "merge": ("MERGE INTO {t} t " + UPSERT, [[1, "a"], [2, "B"], [3, "c"]]),
    "truncate": ("TRUNCATE TABLE {t}", []),
    "alter": ("ALTER TABLE {t} ADD COLUMN n int", [[1, "a", None], [2, "b", None]]),
    "replace": ("CREATE OR REPLACE TABLE {t} AS SELECT 9 AS n", [[9]]),
    "create": ("CREATE TABLE {new} AS SELECT 9 AS n", [[9]], NEW),
    "restore": ("RESTORE TABLE {t} TO VERSION AS OF 0", AB[:1]),
    "optimize": ("OPTIMIZE {t} VORDER", [[2, 1]], "SELECT count(*), count(DISTINCT _metadata.file_path) FROM {t}"),
}

VACUUM = """
spark.conf.set('spark.databricks.delta.retentionDurationCheck.enabled', 'false')
try:
    spark.sql('VACUUM {t} RETAIN 0 HOURS').collect()
finally:
    spark.conf.unset('spark.databricks.delta.retentionDurationCheck.enabled')
"""
# The table's folder also holds this file, which no commit names.
STRAY_FILE = "stray.parquet"
FILES_LEFT = "SELECT count(*) FROM binaryFile.`{url}/*.parquet`"
STREAM = (
    "spark.readStream.table('{t}').writeStream.trigger(availableNow=True)"
    ".option('checkpointLocation', 'Files/checkpoints/%s').%s.awaitTermination()"
)
AT_NEW_PATH = "SELECT * FROM delta.`{url}_new`"

FORMS = [
    *(
        form(f"{name}_by_{target}", f'spark.sql("{sql}").collect()', *rest, target=target)
        for name, (sql, *rest) in STATEMENTS.items()
        for target in ("name", "path")
    ),
    *(form(f"vacuum_by_{target}", VACUUM, [[2]], FILES_LEFT, target) for target in ("name", "path")),
    form("rename", "spark.sql('ALTER TABLE {t} RENAME TO {new}')", AB, NEW),
    form("drop", "spark.sql('DROP TABLE {t}')", [], "SHOW TABLES LIKE 'w_drop'"),
    form("schema", "spark.sql('CREATE SCHEMA Gold.w_schema')", [["Gold__w_schema"]], "SHOW SCHEMAS IN Gold LIKE 'w_*'"),
    form("save_as_table", "new.write.mode('append').saveAsTable('{t}')", ABC),
    form("insert_into", "new.write.insertInto('{t}')", ABC),
    form("write_to", "new.writeTo('{t}').using('delta').createOrReplace()", [[3, "c"]]),
    form("for_name", "DeltaTable.forName(spark, '{t}').delete('id = 1')", AB[1:]),
    form(
        "builder",
        "DeltaTable.create(spark).tableName('Gold.dbo.w_built').addColumn('n', 'int').execute()",
        [],
        "SELECT n FROM Gold.w_built",
    ),
    form("stream_to_table", STREAM % ("table", "toTable('{new}')"), AB, NEW),
    form("save", "new.write.mode('append').save('{url}')", ABC),
    form("for_path", "DeltaTable.forPath(spark, '{url}').delete('id = 1')", AB[1:]),
    form("location", "spark.sql(\"CREATE TABLE {new} LOCATION '{url}_new' AS SELECT 9 AS n\")", [[9]], AT_NEW_PATH),
    form("stream_to_path", STREAM % ("path", "start('{url}_new')"), AB, AT_NEW_PATH),
    form("csv", "new.write.csv('Files/w_csv')", [["3", "c"]], "SELECT * FROM csv.`Files/w_csv`"),
    form("rdd", "sc.parallelize(['x'], 1).saveAsTextFile('Files/w_rdd')", [["x"]], "SELECT * FROM text.`Files/w_rdd`"),
    form(
        "hadoop",
        f"path = hadoop.Path('{{url}}/{STRAY_FILE}')\n"
        "path.getFileSystem(sc._jsc.hadoopConfiguration()).delete(path, False)",
        [[2]],
        FILES_LEFT,
    ),
]
