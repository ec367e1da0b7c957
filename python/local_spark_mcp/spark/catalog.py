"""Teaches `spark.catalog` Fabric's schema names, and Delta's table builder its paths.

Table names need nothing here. But the parser cannot tell `lakehouse.schema` from `schema.table`, and Spark's own
`listTables` reads every table's log, which would pin them all.
"""

import functools
from collections.abc import Callable
from typing import Any

OWN_CATALOG = "`spark_catalog`."
# The methods whose parameter `dbName` is a schema, with its position.
SCHEMA_PARAMETERS = {
    "setCurrentDatabase": 0,
    "getDatabase": 0,
    "databaseExists": 0,
    "listFunctions": 0,
    "tableExists": 1,
    "listColumns": 1,
    "functionExists": 1,
}


@functools.cache
def install() -> None:
    from delta.tables import DeltaTableBuilder
    from pyspark.sql.catalog import Catalog

    builder: Any = DeltaTableBuilder
    builder.location = _spelling_location(builder.location)
    catalog: Any = Catalog
    for name, position in SCHEMA_PARAMETERS.items():
        setattr(catalog, name, _folding_schema(getattr(catalog, name), position))
    catalog.listTables = _listing_without_pins(catalog.listTables)
    catalog.currentDatabase = functools.wraps(catalog.currentDatabase)(_current_database)


def _spelling_location(method: Callable[..., Any]) -> Callable[..., Any]:
    """Delta's builder parses the location as a name, and fails unless that leaves it as it was."""

    @functools.wraps(method)
    def spelling(builder: Any, location: Any) -> Any:
        if isinstance(location, str):
            location = builder._spark._jvm.localspark.Sessions.location(builder._spark._jsparkSession, location)
        return method(builder, location)

    return spelling


def _sessions(catalog: Any) -> Any:
    return catalog._sparkSession._jvm.localspark.Sessions


def _fold(catalog: Any, schema: str) -> str:
    """The schema's name in Spark, with backticks."""
    return str(_sessions(catalog).foldSchema(catalog._sparkSession._jsparkSession, schema))


def _folding_schema(method: Callable[..., Any], position: int) -> Callable[..., Any]:
    def bare(catalog: Any, schema: str | None) -> str | None:
        quoted = None if schema is None else _fold(catalog, schema)
        # Some of the methods take the name literally and others parse it; a plain word suits both.
        return quoted[1:-1] if quoted and quoted[1:-1].replace("_", "").isalnum() else schema

    @functools.wraps(method)
    def folding(catalog: Any, *args: Any, **kwargs: Any) -> Any:
        if "dbName" in kwargs:
            kwargs["dbName"] = bare(catalog, kwargs["dbName"])
        elif len(args) > position:
            args = (*args[:position], bare(catalog, args[position]), *args[position + 1 :])
        return method(catalog, *args, **kwargs)

    return folding


def _current_database(catalog: Any) -> str:
    return str(_sessions(catalog).spelling(catalog._jcatalog.currentDatabase()))


def _listing_without_pins(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def list_tables(catalog: Any, dbName: str | None = None, pattern: str | None = None) -> Any:
        schema = _fold(catalog, catalog._jcatalog.currentDatabase() if dbName is None else dbName)
        in_another_catalog = catalog.currentCatalog() != "spark_catalog" or "`.`" in schema.removeprefix(OWN_CATALOG)
        return method(catalog, dbName, pattern) if in_another_catalog else _list_tables(catalog, schema, pattern)

    return list_tables


def _list_tables(catalog: Any, schema: str, pattern: str | None) -> list[Any]:
    from pyspark.sql.catalog import Table

    session, sessions = catalog._sparkSession, _sessions(catalog)
    like = "" if pattern is None else " LIKE '{}'".format(pattern.replace("\\", "\\\\").replace("'", "\\'"))
    tables = []
    for namespace, name, temporary in session.sql(f"SHOW TABLES IN {schema}{like}").collect():
        if temporary:
            tables.append(Table(name, None, [namespace] if namespace else [], None, "TEMPORARY", True))
        else:
            kind = sessions.tableType(session._jsparkSession, namespace, name)
            tables.append(Table(name, "spark_catalog", [sessions.spelling(namespace)], None, kind, False))
    return tables
