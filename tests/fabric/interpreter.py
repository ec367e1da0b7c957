"""Runs what the emulator's Livy sessions and jobs are given, as Fabric's Python would.

`crates/emulator/src/interpreter.rs` describes the messages. `spark` is a stock local Spark that starts on first use.
"""

import io
import json
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import redirect_stdout
from types import SimpleNamespace


class NotebookExit(Exception):
    def __init__(self, value):
        self.value = value


def exit_notebook(value):
    raise NotebookExit(value)


class Spark:
    def __getattr__(self, name):
        from pyspark.sql import SparkSession

        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        builder = builder.config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
        return getattr(builder.config("spark.sql.session.timeZone", "UTC").getOrCreate(), name)


def with_parameters(notebook, parameters):
    """Fabric inserts a cell after the parameters cell."""
    head, mark, rest = notebook.partition("# PARAMETERS CELL")
    cell, next_mark, tail = rest.partition("\n# CELL")
    return f"{head}{mark}{cell}\nglobals().update({parameters!r}){next_mark}{tail}"


def run(message, variables):
    printed, output = io.StringIO(), {"status": "ok"}
    try:
        with redirect_stdout(printed):
            if "notebook" in message:
                variables["execution_data"] = message["execution"]
                exec(with_parameters(message["notebook"], message["parameters"]), variables)
            elif message["kind"] == "pyspark":
                exec(message["code"], variables)
            else:
                print(f"{message['kind']} got {message['code'].strip()}")
    except NotebookExit as exit:
        output["exitValue"] = exit.value
    except BaseException as error:
        output = {"status": "error", "ename": type(error).__name__, "evalue": str(error)}
        output["traceback"] = traceback.format_exception(error)
    return output | {"data": {"text/plain": printed.getvalue().rstrip("\n")}}


def listen(orders, messages):
    for message in map(json.loads, orders):
        if message.get("cancel"):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        else:
            messages.put(message)
    os._exit(0)


def main():
    # A JVM must neither read the orders nor write among the replies.
    orders, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    variables = {"spark": Spark(), "notebookutils": SimpleNamespace(notebook=SimpleNamespace(exit=exit_notebook))}
    messages = queue.Queue()
    threading.Thread(target=listen, args=[orders, messages], daemon=True).start()
    while True:
        print(json.dumps(run(messages.get(), variables)), file=replies, flush=True)


main()
