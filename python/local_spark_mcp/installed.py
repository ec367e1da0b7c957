"""What this environment holds. Run as a module, it prints the uvx arguments that make another like it."""

import json
import sys
from importlib import metadata

from local_spark_mcp import _native

PACKAGE = "local-spark-mcp"


def version(distribution: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=distribution)), None)


def profile() -> str | None:
    """The one whose Spark is installed. Needs no Java."""
    major = (version("pyspark") or "").partition(".")[0]
    return next((each["name"] for each in _native.profiles() if each["pyspark"].partition(".")[0] == major), None)


def uvx_arguments() -> list[str]:
    extra = profile()
    requirement = f"{PACKAGE}[{extra}]" if extra else PACKAGE
    origin = json.loads(metadata.distribution(PACKAGE).read_text("direct_url.json") or "{}")
    if repository := origin.get("vcs_info"):
        # A branch would be fetched at each start, and compiled again whenever it moved.
        requirement += f" @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    else:
        requirement += f" @ {origin['url']}" if origin else f"=={_native.VERSION}"
    return ["--python", "{}.{}".format(*sys.version_info), "--from", requirement, PACKAGE]


if __name__ == "__main__":
    print(json.dumps(uvx_arguments()))
