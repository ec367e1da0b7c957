"""The file system that stands in for winutils.exe, on a Linux where Hadoop's helper programs fail likewise."""

import os
import subprocess
from pathlib import Path

from tests.support.profiles import command

SETTINGS = """
[spark.extra_configs]
"spark.hadoop.fs.file.impl" = "localspark.PlainLocalFileSystem"
"spark.hadoop.fs.AbstractFileSystem.file.impl" = "localspark.PlainLocalFileSystem$Context"
"""


def test_spark_needs_no_helper_program_for_local_files(profile, site, tmp_path):
    broken, settings = tmp_path / "broken", tmp_path / "windows.toml"
    broken.mkdir()
    for program in ("chmod", "chown", "ls", "readlink", "stat"):
        (broken / program).write_text(f'#!/bin/sh\necho {program} "$@" >> {tmp_path}/calls\nexit 1\n')
        (broken / program).chmod(0o755)
    settings.write_text(SETTINGS)
    env = {name: value for name, value in os.environ.items() if not name.startswith("LOCAL_SPARK_")}
    smoke = [command("python", profile), Path(__file__).with_name("smoke.py")]
    flags = ["--config", settings, "--state-root", site.state_root]
    subprocess.run([*smoke, *flags], env=env | {"PATH": f"{broken}:{env['PATH']}"}, check=True)
    assert not (tmp_path / "calls").exists(), (tmp_path / "calls").read_text()
