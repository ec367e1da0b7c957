"""What only the JVM knows: how Spark parses a statement, and how its jobs went."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Classes of parsed plan. One that is not known here is "unclear", so a new kind of statement is never let through.
_QUERIES = {
    *("Aggregate", "Distinct", "Except", "Filter", "GlobalLimit", "Intersect", "Join", "LocalRelation", "Offset"),
    *("Project", "Repartition", "RepartitionByExpression", "Sort", "SubqueryAlias", "UnresolvedHaving"),
    *("UnresolvedHint", "UnresolvedInlineTable", "UnresolvedRelation", "WithWindowDefinition"),
    *("ExplainCommand", "SetCatalogAndNamespace", "SetNamespaceCommand"),
}
_DATA_CHANGES = {"DeleteFromTable", "DeltaMergeInto", "InsertIntoStatement", "MergeIntoTable", "UpdateTable"}
_DATA_CHANGES |= {"OverwriteByExpression"}
_SCHEMA_VERBS = ("Add", "Alter", "Comment", "Create", "Drop", "Rename", "Replace", "SetTable", "UnsetTable")
# These can hold an INSERT as well as a query.
_WRAPPERS = {"Union", "UnresolvedWith"}
_BY_CAUTION = ("read", "data", "schema", "unclear")

# Wide enough for the start of a statement or a call site.
_DESCRIPTION_CHARS = 80
# Failed tasks are looked for among a stage's last tasks, since a stage ends soon after one fails for good.
_TASKS_SEARCHED = 200
# A job's query is looked for among the last ones that ran.
_QUERIES_SEARCHED = 200


def classify_sql(session: SparkSession, sql: str) -> dict[str, str]:
    """Whether a statement is a read, a data change, a schema change or unclear. Runs nothing."""
    plan = session._jsparkSession.sessionState().sqlParser().parsePlan(sql)
    kind, name = max(_classify(plan), key=lambda verdict: _BY_CAUTION.index(verdict[0]))
    return {"kind": kind, "plan": name}


def _classify(plan: Any) -> Iterator[tuple[str, str]]:
    name = plan.getClass().getSimpleName()
    if name in _WRAPPERS:
        for child in _items(plan.children()):
            yield from _classify(child)
    elif name in _QUERIES or name.startswith(("Show", "Describe")):
        yield "read", name
    elif name in _DATA_CHANGES:
        yield "data", name
    else:
        yield "schema" if name.startswith(_SCHEMA_VERBS) else "unclear", name


def spark_status(session: SparkSession, job: int | None = None, limit: int = 20) -> Any:
    """The latest jobs, or one job with its stages and its query's plan."""
    status = _Status(session)
    if job is None:
        return [_job(data) for data in status.plain(status.store.jobsList(None).take(limit))]
    found = [data for data in status.plain(status.store.jobsList(None)) if data["jobId"] == job]
    if not found:
        raise ValueError(f"there is no job {job} among those that Spark remembers")
    stages = (status.plain(status.store.lastStageAttempt(stage)) for stage in sorted(found[0]["stageIds"]))
    ran = [status.stage(stage) for stage in stages if stage["status"] != "SKIPPED"]
    return {"job": _job(found[0]), "stages": ran, "plan": status.plan(job)}


class _Status:
    """Spark's status store, which is kept even with the web UI off."""

    def __init__(self, session: Any) -> None:
        self.session = session
        self.store = session.sparkContext._jsc.sc().statusStore()
        self.mapper = session._jvm.com.fasterxml.jackson.databind.ObjectMapper().findAndRegisterModules()

    def plain(self, value: Any) -> Any:
        """One trip to the JVM, where reading each field would take one of its own."""
        return json.loads(self.mapper.writeValueAsString(value))

    def stage(self, stage: dict[str, Any]) -> dict[str, Any]:
        key = stage["stageId"], stage["attemptId"]
        quantiles = self.session.sparkContext._gateway.new_array(self.session._jvm.double, 2)
        quantiles[0], quantiles[1] = 0.5, 1.0
        summary = self.plain(self.store.taskSummary(*key, quantiles))
        median, slowest = summary["executorRunTime"] if summary else (0, 0)
        tasks = self.plain(self.store.taskList(*key, _TASKS_SEARCHED)) if stage["numFailedTasks"] else []
        failures = (task["errorMessage"] for task in tasks if task["status"] == "FAILED")
        return {
            "id": stage["stageId"],
            "status": stage["status"].lower(),
            "tasks": stage["numTasks"],
            "median_task_ms": median,
            "slowest_task_ms": slowest,
            "input_bytes": stage["inputBytes"],
            "shuffle_bytes": max(stage["shuffleReadBytes"], stage["shuffleWriteBytes"]),
            "spilled_bytes": stage["diskBytesSpilled"],
            "failure": _without_jvm_frames(next(failures, None) or stage["failureReason"]),
        }

    def plan(self, job: int) -> str | None:
        queries = self.session._jsparkSession.sharedState().statusStore()
        latest = queries.executionsList(max(0, queries.executionsCount() - _QUERIES_SEARCHED), _QUERIES_SEARCHED)
        plans = (query.physicalPlanDescription() for query in _items(latest.reverse()) if query.jobs().contains(job))
        return next(plans, None)


def _job(data: dict[str, Any]) -> dict[str, Any]:
    ended = data["completionTime"] or int(time.time() * 1000)
    return {
        "id": data["jobId"],
        "status": data["status"].lower(),
        "description": " ".join((data["description"] or data["name"]).split())[:_DESCRIPTION_CHARS],
        "elapsed_ms": max(0, ended - (data["submissionTime"] or ended)),
        "tasks_done": data["numCompletedTasks"],
        "tasks_total": data["numTasks"] - data["numSkippedTasks"],
        "tasks_failed": data["numFailedTasks"],
    }


def _without_jvm_frames(trace: str | None) -> str | None:
    return trace and "\n".join(line for line in trace.splitlines() if not line.startswith(("\tat ", "\t... "))).strip()


def _items(sequence: Any) -> Iterator[Any]:
    iterator = sequence.iterator()
    while iterator.hasNext():
        yield iterator.next()
