"""The work on tables that needs Spark: comparing rows with the pin, and copying rows out as fixtures."""

from __future__ import annotations

import json
import tempfile
from functools import reduce
from operator import and_, or_
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

    from local_spark_mcp.daemon import Daemon

# Samples are read by a person or a model.
MAX_SAMPLE = 1000


def row_diff(session: SparkSession, daemon: Daemon, table: str, keys: list[str], sample: int) -> dict[str, Any]:
    """Counts and samples the rows of a shadow that were added, removed and changed since its pin."""
    from pyspark.sql import functions as F

    if not 0 <= sample <= MAX_SAMPLE:
        raise ValueError(f"the sample size must be from 0 to {MAX_SAMPLE}")
    shadow = daemon.call("pin", table=table)
    if shadow is None:
        raise ValueError("in writethrough tables are live, so there is no pin to compare with")
    before, after = _versions(session, shadow)
    old_names = {name.lower(): name for name in before.columns}
    shared = [name for name in after.columns if name.lower() in old_names]
    keys = _key_columns(keys, shared)
    values = [name for name in shared if name not in keys]

    old = before.select(F.struct(*map(_column, before.columns)).alias("before"))
    new = after.select(F.struct(*map(_column, after.columns)).alias("after"))

    def same(name: str) -> Column:
        return _same(F.col("before")[old_names[name.lower()]], F.col("after")[name], before, after, name)

    for rows, when in ((before, "at the pin"), (after, "now")):
        repeated = rows.groupBy(*map(_column, keys)).agg(F.count("*").alias("__rows")).where("__rows > 1").first()
        if repeated is not None:
            raise ValueError(f"{', '.join(keys)} is not a key of {table}: {when} several rows have {repeated[:-1]}")

    differs = {name: ~same(name) for name in values}
    kind = (
        F.when(F.col("before").isNull(), "added")
        .when(F.col("after").isNull(), "removed")
        .when(reduce(or_, differs.values(), F.lit(False)), "changed")
        .otherwise("unchanged")
    )
    pairs = old.join(new, reduce(and_, map(same, keys)), "full").withColumn("kind", kind)
    tallies = pairs.groupBy("kind").agg(F.count("*"), *(F.count_if(test) for test in differs.values())).collect()
    counts = {tally[0]: tally[1:] for tally in tallies}

    def sampled(wanted: str) -> list[dict[str, Any]]:
        side = F.col("before" if wanted == "removed" else "after")
        order = [side[old_names[key.lower()] if wanted == "removed" else key] for key in keys]
        rows = pairs.where(F.col("kind") == wanted).orderBy(*order).limit(sample)
        text = rows.select(F.to_json(F.struct("before", "after"), {"ignoreNullFields": "false"}))
        # Fractions stay text, since a float would round a decimal.
        return [json.loads(row[0], parse_float=str) for row in text.collect()] if wanted in counts else []

    def change(pair: dict[str, Any]) -> dict[str, Any]:
        was, now = {name: pair["before"][old_names[name.lower()]] for name in values}, pair["after"]
        moved = [name for name in values if was[name] != now[name]]
        return {
            "key": {key: now[key] for key in keys},
            "before": {name: was[name] for name in moved},
            "after": {name: now[name] for name in moved},
        }

    kept = {name.lower() for name in shared}
    return {
        "table": f"{shadow['lakehouse']}.{shadow['table']}",
        "keys": keys,
        "pinned_version": shadow["pinned_version"],
        **{name: counts.get(name, [0])[0] for name in ("added", "removed", "changed", "unchanged")},
        "columns_added": [name for name in after.columns if name.lower() not in kept],
        "columns_removed": [name for name in before.columns if name.lower() not in kept],
        "changed_columns": {name: n for name, n in zip(values, counts.get("changed", [])[1:], strict=False) if n},
        "samples": {
            "added": [pair["after"] for pair in sampled("added")],
            "removed": [pair["before"] for pair in sampled("removed")],
            "changed": [change(pair) for pair in sampled("changed")],
        },
    }


def _versions(session: SparkSession, shadow: dict[str, Any]) -> tuple[DataFrame, DataFrame]:
    """The table at its pin, and now."""
    if shadow["state"] == "dropped":
        raise ValueError(f"{shadow['table']} was dropped in the sandbox, so all its rows are removed")
    after = session.read.format("delta").load(shadow["url"])
    if shadow["state"] == "created":
        return after.limit(0), after
    return session.read.format("delta").option("versionAsOf", shadow["pinned_version"]).load(shadow["url"]), after


def _key_columns(keys: list[str], columns: list[str]) -> list[str]:
    spelled = {name.lower(): name for name in columns}
    unknown = [key for key in keys if key.lower() not in spelled]
    if unknown or not keys:
        problem = f"there is no column {', '.join(unknown)} both at the pin and now" if unknown else "no key was given"
        raise ValueError(f"{problem}; choose from {', '.join(columns)}")
    return list(dict.fromkeys(spelled[key.lower()] for key in keys))


def _column(name: str) -> Column:
    from pyspark.sql import functions as F

    return F.col("`{}`".format(name.replace("`", "``")))


def _same(old: Column, new: Column, before: DataFrame, after: DataFrame, name: str) -> Column:
    """Whether two values are equal, with null equal to null."""
    from pyspark.sql import functions as F

    old_type, new_type = (rows.select(_column(name)).dtypes[0][1] for rows in (before, after))
    if old_type == new_type and "map<" not in new_type and "variant" not in new_type:
        return old.eqNullSafe(new)
    if old_type != new_type and "<" not in old_type + new_type:
        return old.cast("string").eqNullSafe(new.cast("string"))
    # Spark compares no maps or variants, so their JSON stands in for them.
    if old_type.startswith("map<") and new_type.startswith("map<"):
        old, new = (
            F.array_sort(F.transform(F.map_entries(value), lambda entry: F.to_json(entry))) for value in (old, new)
        )
    return F.to_json(F.array(old)) == F.to_json(F.array(new))


def snapshot(
    session: SparkSession, tables: list[dict[str, Any]], to: str, where: str | None = None, limit: int | None = None
) -> dict[str, Any]:
    """Copies rows into the folder workspace `to`. Each table's `url` goes to its `folders` under `home/Tables`."""
    # All are planned first, so that a condition that does not suit one table leaves nothing behind.
    frames = [session.read.format("delta").load(table["url"]).where(where or "true") for table in tables]
    written = []
    for table, rows in zip(tables, frames, strict=True):
        home, folders = Path(table["home"]), table["folders"]
        target = home.joinpath("Tables", *folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        # `dbo` is what marks a lakehouse with schemas, and Git keeps no empty folder.
        for needed in ("Files", "Tables/dbo")[: len(folders)]:
            (home / needed).mkdir(exist_ok=True)
            (home / needed / ".gitkeep").touch()
        with tempfile.TemporaryDirectory(dir=to, prefix=".snapshot-") as staging:
            copy = Path(staging, "table")
            count = _write_copy(session, table["url"], rows if limit is None else rows.limit(limit), copy)
            copy.rename(target)
        written.append(
            {"lakehouse": table["lakehouse"], "table": ".".join(folders), "rows": count, "path": str(target)}
        )
    return {"to": to, "tables": written}


def _write_copy(session: SparkSession, source: str, rows: DataFrame, folder: Path) -> int:
    from delta import DeltaTable

    detail = DeltaTable.forPath(session, source).detail().collect()[0]
    properties = {"delta.enableDeletionVectors": "false"}
    for key in ("delta.columnMapping.mode", "delta.enableChangeDataFeed", "delta.enableDeletionVectors"):
        if key in detail.properties:
            properties[key] = detail.properties[key]
    rows.write.format("delta").options(**properties).partitionBy(detail.partitionColumns).save(f"file:{folder}")
    count = session.read.format("delta").load(f"file:{folder}").count()
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()
    return count
