"""The first start on a machine, and the first after the Python tool."""

import os
import socket

from tests.support.processes import wait_until
from tests.support.profiles import DEFAULT_PROFILE
from tests.support.sample import WORKSPACE
from tests.support.server import Server

# Each key that the Python tool knows, but for `workspace.id` and `runtime.java_home`.
OLD_CONFIG = f"""
[workspace]
name = "{WORKSPACE}"
[lakehouses]
default = "Sales"
exclude = ["gold"]
preload = "all"
preload_workers = 8
[notebooks]
root = "."
[files]
mode = "mirror"
sync = ["raw"]
mirror_root = "~/.local-spark/lakehouses"
[spark]
driver_memory = "4g"
jars = []
packages = []
[spark.extra_configs]
"spark.sql.shuffle.partitions" = "8"
[spark.env]
STAGE = "dev"
[runtime]
profile = "fabric-2.0"
default_sql_limit = 50
write_mode = "sandbox"
persist_shadow = true
state_root = "~/.local-spark"
warm_on_start = false
hadoop_home = "."
token_jar_path = "token.jar"
"""
OLD_STATE = (
    "sessions/123-1700000000/shadow/lh/t/_delta_log/00000000000000000000.json",
    "lakehouses/ws/shadow/lh/t/_delta_log/00000000000000000000.json",
    "lakehouses/ws/lh/Files/edited.csv",
    "lakehouses/.lakehouse-link.json",
)


def test_the_python_tools_settings_work_and_its_state_stays(site, tmp_path):
    state = tmp_path / "home/.local-spark"
    for name in OLD_STATE:
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(name)
        os.utime(state / name, (0, 0))
    (site.project / "local-spark.toml").write_text(OLD_CONFIG)
    unset = dict.fromkeys(("workspace_name", "default_lakehouse", "state_root", "driver_memory", "notebooks_root"))
    env = site.env(**unset, dv_strategy="view", sql_limit=7) | {"HOME": str(state.parent)}

    with Server(site, DEFAULT_PROFILE, env) as server:
        listed = server.call("list_lakehouses").text
        assert "Sales" in listed and "Gold" not in listed and "unknown" not in listed
        assert server.code("import os; print(os.environ['STAGE'])") == "dev"
        assert server.code("print(open(os.environ['LOCAL_SPARK_FILES_ROOT'] + '/raw/countries.csv').read(4))") == "code"
        server.call("clear_mirror", edits=True)
        server.call("discard_shadow")
        server.call("reset_runtime", clean=True)
    assert all((state / name).read_text() == name and (state / name).stat().st_mtime == 0 for name in OLD_STATE)


def test_a_slow_download_of_jars_shows_as_progress(site):
    (site.state_root / "runtime").unlink()
    messages = []

    async def note(_progress, _total, message):
        messages.append(message)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = site.env() | {"DEFAULT_ARTIFACT_REPOSITORY": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with Server(site, DEFAULT_PROFILE, env) as server:
            query = server.begin("call_tool", "run_sql", {"sql": "SELECT 1"}, progress_callback=note)
            wait_until(lambda: any("fetching and compiling its jars" in each for each in messages), "it says why")
            assert "customers" in server.call("list_tables").text
            silent.close()
            assert "delta" in query.result().content[-1].text and query.result().is_error
