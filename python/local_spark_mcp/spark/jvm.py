"""The JVM as a child process. It reads a pipe from this process, and exits when that closes."""

import os
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from local_spark_mcp._native import RotatingLog, SetupError, make_archive

from . import runtime
from .runtime import SparkOptions

MAIN_CLASS = "org.apache.spark.api.python.PythonGatewayServer"
# These would point Spark at another installation, or its Python at a server.
FOREIGN_VARIABLES = ("SPARK_HOME", "SPARK_CONF_DIR", "SPARK_REMOTE", "HADOOP_CONF_DIR", "PYSPARK_DRIVER_PYTHON")
# Spark's shutdown hooks take under a second unless a task ignores its cancellation.
EXIT_SECONDS = 5
# What a JVM printed before it ended is read at once, unless a process that it started holds the pipe open.
LAST_WORDS_SECONDS = 0.5
# A JVM that cannot start says why in its last few lines.
SHOWN_LOG_LINES = 15


def _workers_python(options: SparkOptions) -> str:
    if options.master.startswith("local"):
        return sys.executable
    # Other machines lack this one's path, and PySpark needs the same minor version there.
    return options.extra_configs.get("spark.pyspark.python", "python{}.{}".format(*sys.version_info))


def _hadoop_home_without_winutils(scratch: Path) -> str:
    """`addFile` has Hadoop run a needless `winutils chmod`. Hadoop ignores its failure, but not its absence."""
    (scratch / "hadoop/bin").mkdir(parents=True)
    (scratch / "hadoop/bin/winutils.exe").touch()
    return str(scratch / "hadoop")


class Jvm:
    def __init__(self, options: SparkOptions) -> None:
        # The MCP server gives a folder that it removes even if it has to kill this process.
        parent = os.environ.get("LOCAL_SPARK_SCRATCH_DIR")
        self.scratch = Path(tempfile.mkdtemp(prefix="local-spark-", dir=parent)).resolve()
        self.log_file = Path(options.log_file or self.scratch / "spark.log")
        self._address_file = self.scratch / "gateway"
        try:
            with runtime.preparing:
                self.launch = runtime.prepare(options, self.scratch)
            self.process = self._spawn(options)
        except BaseException:
            shutil.rmtree(self.scratch, ignore_errors=True)
            raise
        self._logger = threading.Thread(target=self._keep_log, args=[options.redact], name="spark-log", daemon=True)
        self._logger.start()

    def _spawn(self, options: SparkOptions) -> subprocess.Popen[bytes]:
        for name in FOREIGN_VARIABLES:
            os.environ.pop(name, None)
        os.environ["PYSPARK_PYTHON"] = _workers_python(options)
        env = dict(os.environ | options.env, _PYSPARK_DRIVER_CONN_INFO_PATH=str(self._address_file))
        if options.master.startswith("local"):
            env["SPARK_LOCAL_IP"] = "127.0.0.1"
        if options.hadoop_home:
            env["HADOOP_HOME"] = str(options.hadoop_home)
        elif sys.platform == "win32" and "HADOOP_HOME" not in env:
            env["HADOOP_HOME"] = _hadoop_home_without_winutils(self.scratch)
        # Not an option: it is longer than a command line may be on Windows.
        env["CLASSPATH"] = self.launch["class_path"]
        own_options = shlex.split(options.extra_configs.get("spark.driver.extraJavaOptions", ""))
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        self.log_file.touch()
        return subprocess.Popen(
            [*self.launch["command"], *own_options, MAIN_CLASS],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Ctrl-C in a terminal goes to the whole process group, and is meant for the cell.
            preexec_fn=None if sys.platform == "win32" else lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        )

    def _keep_log(self, redact: Callable[[str], str]) -> None:
        """A failed task's exception, and what a UDF prints, may hold a secret that a cell fetched."""
        assert self.process.stdout
        with self.process.stdout as printed:
            # The JVM would block if a full disk stopped the reading.
            with suppress(OSError):
                log = RotatingLog(self.log_file)
                for line in printed:
                    log.write(redact(line.decode(errors="replace")))
            for _ in printed:
                pass

    def connect(self) -> Any:
        """Waits for the JVM to listen, and returns PySpark's gateway to it."""
        from pyspark.java_gateway import launch_gateway

        while not self._address_file.exists():
            if self.process.poll() is not None:
                self._logger.join(LAST_WORDS_SECONDS)
                last_words = "\n".join(self.log_file.read_text(errors="replace").splitlines()[-SHOWN_LOG_LINES:])
                raise SetupError(f"Java exited with status {self.process.returncode} as it started:\n{last_words}")
            time.sleep(0.01)
        address = self._address_file.read_bytes()
        self._address_file.unlink()
        port, _secret_length = struct.unpack_from("!ii", address)
        # PySpark takes a running JVM's address only from the environment, where the secret must not stay.
        os.environ.update(PYSPARK_GATEWAY_PORT=str(port), PYSPARK_GATEWAY_SECRET=address[8:].decode())
        try:
            gateway: Any = launch_gateway()  # type: ignore[no-untyped-call]
        finally:
            del os.environ["PYSPARK_GATEWAY_PORT"], os.environ["PYSPARK_GATEWAY_SECRET"]
        gateway.proc = self.process
        # The JVM outlives a kernel that is killed, so it is the one to clean up.
        hooks = gateway.jvm.org.apache.spark.util.ShutdownHookManager
        hooks.registerShutdownDeleteDir(gateway.jvm.java.io.File(str(self.scratch)))
        return gateway

    def stop(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()
        try:
            self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._logger.join(LAST_WORDS_SECONDS)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def speed_up_later_starts(self) -> None:
        """Makes the start-up archive in the background, if there is none."""
        if self.launch["archive_recipe"]:
            threading.Thread(target=self._make_archive, name="spark-archive", daemon=True).start()

    def _make_archive(self) -> None:
        try:
            make_archive(self.launch["archive_recipe"])
        except SetupError as error:
            # Without an archive Spark starts more slowly, and the next session tries again.
            with suppress(OSError), self.log_file.open("a") as log:
                print(error, file=log)
