"""`python tests/windows/smoke.py [FLAG…]`: one cell through the installed `lsm`, with nothing that only Linux has."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

CELL = """
import pathlib, subprocess, sys, tempfile
from pyspark.sql.functions import udf

assert open("/lakehouse/default/Files/in.csv").read() == "Gr\\xf6\\xdfe\\n1\\n"
with open("/lakehouse/default/Files/out.csv", "w") as file:
    file.write("n\\n2\\n")
rows = spark.read.csv("Files/out.csv", header=True, inferSchema=True)
rows.select(udf(lambda n: n * 21, "int")("n").alias("n")).write.saveAsTable("answers")
assert spark.table("answers").first().n == 42

with tempfile.TemporaryDirectory() as folder:
    local = pathlib.Path(folder).as_uri()
    rows.write.format("delta").save(f"{local}/delta")
    stream = spark.readStream.format("delta").load(f"{local}/delta").writeStream.trigger(availableNow=True)
    stream.format("parquet").option("checkpointLocation", f"{local}/state").start(f"{local}/out").awaitTermination()
    assert spark.read.parquet(f"{local}/out").first().n == 2

subprocess.run([sys.executable, "-c", "print('all is well \\\\u2713')"], check=True)
"""


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        files = Path(folder, "workspace/Sales.Lakehouse/Files")
        files.mkdir(parents=True)
        (files / "in.csv").write_bytes("Größe\n1\n".encode())
        lsm = Path(sysconfig.get_path("scripts"), "lsm")
        command = [lsm, "code", "-", "--workspace-path", "workspace", "--default-lakehouse", "Sales", *sys.argv[1:]]
        done = subprocess.run(command, cwd=folder, input=CELL, stdout=subprocess.PIPE, encoding="utf-8")
        assert done.returncode == 0 and "all is well ✓" in done.stdout, ascii(done.stdout)
        assert os.listdir(files) == ["in.csv"], "the sandbox let a write through"


if __name__ == "__main__":
    main()
