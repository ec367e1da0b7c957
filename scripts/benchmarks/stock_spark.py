"""The way it is done without this project: PySpark with Fabric's confs, hadoop-azure, and a shallow clone per table.

Its jars are resolved beforehand, so unlike `spark.jars.packages` it spends no time on Ivy as it starts.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

# The default of `runtime.preload_workers`.
CLONES_AT_ONCE = 32

TOKEN_PROVIDER = """
public class EmulatorToken implements org.apache.hadoop.fs.azurebfs.extensions.CustomTokenProviderAdaptee {
    public void initialize(org.apache.hadoop.conf.Configuration configuration, String account) {}
    public String getAccessToken() { return System.getenv("LOCAL_SPARK_TOKEN"); }
    public java.util.Date getExpiryTime() { return new java.util.Date(System.currentTimeMillis() + 3600000); }
}
"""

EMULATOR_CONFS = {
    "spark.hadoop.fs.azure.account.auth.type": "Custom",
    "spark.hadoop.fs.azure.account.oauth.provider.type": "EmulatorToken",
    "spark.hadoop.fs.azure.account.hns.enabled": "true",
    "spark.hadoop.fs.azure.always.use.https": "false",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def prepare(setup_file: Path, state_root: str) -> None:
    """Takes the Java, the heap, Delta's jars and Fabric's confs from the product, so that they are the same."""
    from local_spark_mcp.spark import runtime

    folder, spark_jars = setup_file.parent, Path(pyspark.__file__).with_name("jars")
    folder.mkdir()
    hadoop = next(spark_jars.glob("hadoop-client-api-*.jar"))
    package = f"org.apache.hadoop:hadoop-azure:{hadoop.stem.rpartition('-')[2]}"
    launch = runtime.prepare(runtime.SparkOptions(extra_packages=[package], state_root=state_root), folder)
    # Of what hadoop-azure depends on, Spark has the rest.
    wanted = ("delta-", "unitycatalog-", "hadoop-azure", "jetty-util", "wildfly-openssl", "hadoop-shaded-guava")
    jars = [jar for jar in launch["class_path"].split(os.pathsep) if any(name in Path(jar).name for name in wanted)]
    class_path = os.pathsep.join([*jars, str(folder)])
    (folder / "EmulatorToken.java").write_text(TOKEN_PROVIDER)
    javac = [Path(launch["java_home"], "bin/javac"), "-cp", f"{class_path}{os.pathsep}{hadoop}"]
    subprocess.run([*javac, folder / "EmulatorToken.java"], check=True)

    confs = runtime.manifest()["profiles"][launch["profile"]]["confs"] | EMULATOR_CONFS
    confs |= {"spark.driver.extraClassPath": class_path, "spark.driver.memory": launch["confs"]["spark.driver.memory"]}
    setup_file.write_text(json.dumps({"java_home": launch["java_home"], "confs": confs}))


def serve(setup_file: Path) -> None:
    setup = json.loads(setup_file.read_text())
    os.environ["JAVA_HOME"] = setup["java_home"]
    # The JVM inherits stdout.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    confs = setup["confs"] | {"spark.sql.warehouse.dir": tempfile.mkdtemp(dir=Path.cwd())}
    spark = SparkSession.builder.master("local[*]").config(map=confs).getOrCreate()
    cloned = set()

    def clone(name: str, url: str) -> None:
        spark.sql(f"CREATE TABLE {name} SHALLOW CLONE delta.`{url}`")
        cloned.add(name)

    for request in map(json.loads, sys.stdin):
        untouched = {name: url for name, url in request["tables"].items() if name not in cloned}
        for lakehouse in {name.partition(".")[0] for name in untouched}:
            spark.sql(f"CREATE DATABASE IF NOT EXISTS {lakehouse}")
        with ThreadPoolExecutor(CLONES_AT_ONCE) as pool:
            list(pool.map(clone, untouched, untouched.values()))
        if request["arrow"]:
            rows = [[sum(batch.num_rows for batch in spark.sql(request["query"])._collect_as_arrow())]]
        else:
            rows = spark.sql(request["query"]).collect() if request["query"] else []
        print(json.dumps({"rows": rows, "clones": len(cloned)}), file=replies, flush=True)
    # Otherwise the JVM would still be exiting on the next contender's time.
    jvm = spark.sparkContext._gateway.proc
    jvm.stdin.close()
    jvm.wait()


if __name__ == "__main__":
    match sys.argv[1:]:
        case [path, "--prepare", state_root]:
            prepare(Path(path), state_root)
        case [path]:
            serve(Path(path))
