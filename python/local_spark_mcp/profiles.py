"""`python -m local_spark_mcp.profiles`: the Fabric runtimes that can be imitated."""

import argparse
import json

from local_spark_mcp import spark


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m local_spark_mcp.profiles", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the manifest, which ships as profiles.json")
    manifest = spark.manifest()
    if parser.parse_args().json:
        print(json.dumps(manifest, indent=2))
        return
    for name, profile in manifest["profiles"].items():
        java = " or ".join(map(str, profile["java"]))
        versions = "Spark {pyspark}, Delta {delta_spark}, Python {python}".format(**profile)
        print(f"{name}: {versions}, Java {java}")


if __name__ == "__main__":
    main()
