"""A standalone master and two workers, each worker a machine of its own. `test_standalone.py` runs this."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

from tests.cluster import workload
from tests.support.mount import Api, run
from tests.support.processes import wait_until
from tests.support.profiles import command, java_home
from tests.support.site import RUNTIME_CACHE, open_site

DRIVER, WORKERS = "10.9.0.1", {"one": "10.9.0.2", "two": "10.9.0.3"}
MASTER = f"spark://{DRIVER}:7077"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
PATIENCE_S = 400
CLUSTER_SECRET = "made-up-for-the-cluster"
CONFIG = f"""
[spark]
master = "{MASTER}"
driver_address = "{DRIVER}"

[spark.extra_configs]
"spark.authenticate" = "true"
"spark.authenticate.secret" = "{CLUSTER_SECRET}"
spark.driver.extraJavaOptions = "{QUICK_JVM}"
spark.executor.extraJavaOptions = "{QUICK_JVM}"
spark.scheduler.minRegisteredResourcesRatio = "1"
spark.scheduler.maxRegisteredResourcesWaitingTime = "{PATIENCE_S}s"
spark.executor.memory = "1g"
spark.cores.max = "2"
spark.locality.wait = "0"
spark.shuffle.io.maxRetries = "0"
spark.sql.shuffle.partitions = "4"
spark.databricks.delta.snapshotPartitions = "2"
spark.ui.enabled = "true"
spark.eventLog.enabled = "true"
spark.eventLog.compress = "false"
"""
# The first worker to call it says so, and then waits to be killed.
GATE = """
def gate(amount):
    import os, time
    try:
        os.symlink(os.environ["WORKER"], {mark!r})
    except FileExistsError:
        return amount
    time.sleep(3600)
spark.udf.register("gate", gate, "bigint");
"""


class Cluster:
    def __init__(self, folder, profile, hidden):
        self.folder, self.hidden = folder, hidden
        python = Path(command("python", profile))
        home = run(python, "-c", "import importlib.util as u; print(u.find_spec('pyspark').origin)").strip()
        self.spark_home = Path(home).parent
        self.env = {"PATH": f"{python.parent}:{os.environ['PATH']}", "SPARK_HOME": str(self.spark_home)}
        options = f"{QUICK_JVM} -Dspark.authenticate=true -Dspark.authenticate.secret={CLUSTER_SECRET}"
        options += " -Dspark.master.rest.enabled=false"
        self.env |= {"SPARK_DAEMON_JAVA_OPTS": options, "SPARK_SCALA_VERSION": "any", "HOME": str(folder)}
        self.env |= {"JAVA_HOME": java_home(profile)}
        folder.mkdir()
        run("ip", "link", "set", "lo", "up")
        # Without an address of its own, a bridge borrows a port's, and loses it when that worker is killed.
        run("ip", "link", "add", "name", "hub", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        run("ip", "addr", "add", f"{DRIVER}/24", "dev", "hub")
        self._start("master", DRIVER, [], "master.Master")
        # Whoever finds no master waits up to 20 s before trying again.
        wait_until(lambda: "ALIVE" in (folder / "master.log").read_text(), "the master is up", PATIENCE_S)
        self.workers = {name: self._add_worker(name, address) for name, address in WORKERS.items()}

    def _start(self, name, address, prefix, main, *arguments):
        program = [*prefix, self.spark_home / "bin/spark-class", f"org.apache.spark.deploy.{main}", "--host", address]
        env = self.env | {"SPARK_LOCAL_IP": address, "WORKER": name, "SPARK_LOCAL_DIRS": str(self.folder / name)}
        with open(self.folder / f"{name}.log", "w") as log:
            return subprocess.Popen([*program, *arguments], env=env, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def _add_worker(self, name, address):
        """It sees neither the driver's jars nor the lakehouse's folders, and killing it ends all of its processes."""
        steps = ["read cabled", *(f"mount -t tmpfs none '{path}'" for path in self.hidden), "ip link set lo up"]
        steps += [f"ip addr add {address}/24 dev eth0", "ip link set eth0 up", 'exec "$@"']
        machine = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", "; ".join(steps), "sh"]
        size = ["--cores", "1", "--memory", "1g", "--work-dir", self.folder / name]
        worker = self._start(name, address, machine, "worker.Worker", *size, MASTER)
        wait_until(lambda: os.readlink(f"/proc/{worker.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "it is apart")
        run("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", worker.pid)
        run("ip", "link", "set", name, "master", "hub", "up")
        worker.stdin.write(b"\n")
        worker.stdin.close()
        return worker


def page(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


def test_the_cluster(tmp_path):
    assert os.getpid() == 1, "only test_standalone.py may run this, since it changes the network"
    expected = json.loads(Path(os.environ["LSM_CLUSTER_EXPECTED"]).read_text())
    own, events, mark = tmp_path / "site", tmp_path / "events", tmp_path / "victim"
    own.mkdir(), events.mkdir()
    cluster = Cluster(tmp_path / "cluster", expected["profile"], hidden=[own, RUNTIME_CACHE])
    with open_site(own) as site:
        workload.write_tables(site.sales)
        (site.project / "local-spark.toml").write_text(f'{CONFIG}spark.eventLog.dir = "file:{events}"\n')
        with site.start(expected["profile"]) as server:
            assert server.sql(workload.JOIN) == expected["join"]

            server.code(GATE.format(mark=str(mark)))
            merging = server.begin("call_tool", "run_sql", {"sql": workload.MERGE.format(amount="gate(t.amount)")})
            wait_until(lambda: mark.is_symlink() or merging.done(), "a task is writing", PATIENCE_S)
            assert not merging.done(), merging.result().content
            cluster.workers[os.readlink(mark)].kill()
            assert not merging.result().is_error, merging.result().content
            assert workload.rows(server) == expected["merged"]
            assert site.emulator.changes() == []

            secret = Api(next(site.state_root.glob("sandboxes/*/daemon.json"))).serve_cluster()["secret"]
            ui, application = server.code("print(sc.uiWebUrl, sc.applicationId)").split()
            shown = page(f"{ui}/environment/") + page(f"{ui}/api/v1/applications/{application}/environment")
            server.code("spark.stop()")

    logged = "".join(file.read_text() for file in events.rglob("*") if file.is_file() and file.suffix != ".crc")
    ended = [json.loads(line) for line in logged.splitlines() if "SparkListenerTaskEnd" in line]
    read = [task for task in ended if task.get("Task Metrics", {}).get("Input Metrics", {}).get("Records Read")]
    assert {task["Task Info"]["Host"] for task in read} == set(WORKERS.values())
    assert "ExecutorLostFailure" in {task["Task End Reason"]["Reason"] for task in ended}

    logs = [*tmp_path.rglob("*.log"), *cluster.folder.rglob("stderr")]
    for text in (shown, logged, "".join(file.read_text(errors="replace") for file in logs)):
        assert "localspark.ClusterPlugin" in text
        assert secret not in text and CLUSTER_SECRET not in text and site.emulator.token not in text
