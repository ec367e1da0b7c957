"""Synapse's older way to ask for what `runtime.context` holds."""

from .runtime import context

__all__ = ["getJobId", "getUserName", "getWorkspaceName"]


def getJobId() -> str:
    return str(context["activityId"])


def getUserName() -> str:
    return str(context["userName"])


def getWorkspaceName() -> str:
    return str(context["currentWorkspaceName"])
