"""`lsm`, as people and scripts use it. Cells here are plain Python, so no JVM starts."""

import json
import os
import pty
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import nbformat
import pytest
from deltalake import DeltaTable

from tests.support.emulator import workspace_id
from tests.support.processes import mounts_of, processes_of, wait_until
from tests.support.profiles import command
from tests.support.sample import COUNTRIES_CSV, write_table

MARK = "*" * 20
APPEND = """import deltalake, pyarrow
row = pyarrow.table({'id': [13], 'customer_id': [1], 'amount': [5]})
deltalake.write_deltalake('/lakehouse/default/Tables/orders', row, mode='append')"""
NOTE = "open('/lakehouse/default/Files/note.txt', 'w').write('hello')"


def data(site, *args, **options):
    return json.loads(site.lsm(*args, "--json", **options).stdout)["data"]


def write_notebook(folder, name, parameters, *cells):
    item = folder / f"{name}.Notebook"
    item.mkdir(parents=True)
    (item / ".platform").write_text(json.dumps({"metadata": {"type": "Notebook", "displayName": name}}))
    parts = ["# Fabric notebook source", f"# PARAMETERS CELL {MARK}", parameters]
    parts += [part for cell in cells for part in (f"# CELL {MARK}", cell)]
    (item / "notebook-content.py").write_text("\n\n".join(parts) + "\n")


def test_the_envelope_and_exit_statuses(site):
    cases = [
        (["lakehouses"], 0, None),
        (["code", "1 / 0"], 1, "failed"),
        (["tables", "Nope"], 1, "not_found"),
        (["tables", "--nope"], 2, "invalid"),
        (["tables", "--write-mode", "nope"], 2, "invalid"),
        (["tables", "Gold", "--offline"], 3, "unavailable"),
    ]
    for args, status, kind in cases:
        envelope = json.loads(site.lsm(*args, "--json", status=status).stdout)
        assert list(envelope) == ["status", "data", "error", "notices", "next_actions", "elapsed_s"]
        assert (envelope["status"], envelope["error"] and envelope["error"]["kind"]) == (
            "error" if kind else "ok",
            kind,
        )


def test_listings(site):
    write_notebook(site.project / "etl", "Load", "")
    assert "Analytics" in site.lsm("workspaces", workspace_name=None).stdout
    assert "names no one" in site.lsm("whoami").stdout
    assert site.lsm("tables", "Gold").stdout == "Gold (1 table):\n  dbo.revenue\n"
    assert [notebook["name"] for notebook in data(site, "notebooks")["notebooks"]] == ["Load"]
    shown = site.lsm("config", "--set", "cache.listing_ttl=5").stdout
    assert "the flag --set" in shown and "TieredStopAtLevel" not in shown
    assert {"sql", "publish"} <= {entry["name"] for entry in data(site, "help")["commands"]}
    assert "publish" in site.lsm("completions", "bash").stdout
    assert not processes_of(site)


def test_a_session_keeps_variables_until_it_is_stopped(site):
    assert "lsm session start" in site.lsm("session", "status", status=1).stderr
    assert "Analytics" in site.lsm("session", "start", workspace_name="Analitics", status=2).stderr
    site.lsm("session", "start")
    try:
        site.lsm("code", "-", input="\ufeffkept = 41\r\n")
        sleeper = [command("lsm"), "code", "import time; open('running', 'w').close(); time.sleep(600)"]
        with subprocess.Popen(sleeper, env=site.env(), cwd=site.project) as cell:
            wait_until((site.project / "running").exists, "the cell runs")
            assert "busy" in site.lsm("session", "status").stdout
            cell.send_signal(signal.SIGINT)
        assert cell.returncode == 130
        assert site.lsm("code", "kept + 1").stdout == "42\n"
        assert "another default" in site.lsm("code", "1", "--default-lakehouse", "Gold", status=2).stderr
    finally:
        site.lsm("session", "stop")
    wait_until(lambda: not processes_of(site) and not mounts_of(site), "nothing is left", 10)


def test_single_commands_keep_writes_but_not_pins(site):
    site.lsm("code", f"{APPEND}\ndeltalake.DeltaTable('/lakehouse/default/Tables/customers').to_pandas()\n{NOTE}")
    assert [shadow["table"] for shadow in data(site, "shadows")["tables"]] == ["Sales.orders"]
    diff = site.lsm("diff").stdout
    assert "Sales.orders" in diff and "note.txt" in diff

    [sandbox] = data(site, "sandbox", "list")["sandboxes"]
    assert "--force" in site.lsm("sandbox", "remove", sandbox["name"], status=1).stderr
    site.lsm("sandbox", "reset")
    assert "note.txt" not in site.lsm("diff").stdout and data(site, "shadows")["tables"] == []
    site.lsm("sandbox", "remove", sandbox["name"])
    assert data(site, "sandbox", "list")["sandboxes"] == []
    assert site.emulator.changes() == []


def test_refusals_name_their_setting_and_nothing_else(site):
    assert "write_mode" in site.lsm("code", NOTE, "--write-mode", "readonly", status=1).stderr
    [line] = site.lsm("describe", "orders", "--as-of", "2020-01-01", status=2).stderr.splitlines()
    assert "Sales.orders" in line and "as_of" in line


def test_only_a_log_with_a_commit_makes_a_table_and_offline_agrees(site):
    (site.gold / "Tables/dbo/failed/_delta_log/_commits").mkdir(parents=True)
    (site.gold / "Tables/dbo/loose").mkdir()
    listed = "Gold (1 table):\n  dbo.revenue\n"
    assert site.lsm("tables", "Gold").stdout == listed
    site.emulator.configure(mode="outage")
    assert site.lsm("tables", "Gold", "--offline").stdout == listed


def test_sync_then_offline(site):
    assert data(site, "sync", "raw")["transferred"] == 1
    assert "1 file" in site.lsm("status").stdout
    site.emulator.configure(mode="outage")
    read = "print(open('/lakehouse/default/Files/raw/countries.csv').read(), end='')"
    assert site.lsm("code", read, "--offline").stdout == COUNTRIES_CSV
    assert data(site, "cache", "clear", "--offline")["cached_files"] == 1


def test_run_reports_for_ci(site):
    write_notebook(site.project, "Good", "n = 1", f"print('<n>', n + 1, '\\x07'); {NOTE}", "left = 1")
    write_notebook(site.project, "Bad", "n = 1", "x = 1", "print(left)")
    done = site.lsm("run", "Good", "Bad", "-p", "n=41", "--junit", "out/r.xml", "--output", "out", status=1)
    assert "<n> 42" in done.stdout
    assert "1 of 2 notebooks failed" in done.stderr and "in notebook Bad, cell 2, line 13" in done.stderr

    good, bad = ElementTree.parse(site.project / "out/r.xml").iter("testcase")
    assert good.find("failure") is None and "<n> 42" in good.findtext("system-out")
    assert "NameError" in bad.find("failure").get("message")
    executed = nbformat.read(site.project / "out/Good.ipynb", as_version=4)
    nbformat.validate(executed)
    assert "<n> 42" in str(executed.cells)


def test_fresh_runs_share_nothing_and_timeouts_hold(site):
    write_notebook(
        site.project, "Once", "import os", "assert not os.path.exists('/lakehouse/default/Files/note.txt')", NOTE
    )
    site.lsm("run", "Once", "Once", "--fresh")
    assert data(site, "sandbox", "list")["sandboxes"] == []
    write_notebook(site.project, "Slow", "import time", "time.sleep(600)")
    assert "time limit of 1 s" in site.lsm("run", "Slow", "--timeout", "1", status=124).stderr


@pytest.mark.parametrize("answer", ["y", "n"])
def test_publish_asks_and_works_beside_a_running_server(site, answer):
    with site.start() as server:
        server.code(f"{APPEND}\n{NOTE}")
        assert "--write-mode writethrough" in site.lsm("publish", status=2).stderr
        assert "--yes" in site.lsm("publish", "--write-mode", "writethrough", input="y\n", status=4).stderr

        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        program = [command("lsm"), "publish", "--write-mode", "writethrough", "Sales.orders"]
        done = subprocess.run(program, env=site.env(), cwd=site.project, stdin=terminal, capture_output=True, text=True)
        os.close(keyboard)
        os.close(terminal)
    assert "Sales.orders" in done.stderr and "[y/N]" in done.stderr
    assert (done.returncode, DeltaTable(site.sales / "Tables/orders").version()) == {"y": (0, 1), "n": (4, 0)}[answer]
    assert not (site.sales / "Files/note.txt").exists()


def test_push_sends_only_the_edits_that_are_named(site):
    site.lsm("code", f"{NOTE}; {NOTE.replace('note', 'other')}")
    push = ["sync", "--direction", "push", "--write-mode", "writethrough"]
    assert "no path named" in site.lsm(*push).stderr and site.emulator.changes() == []
    site.lsm(*push, "note.txt")
    assert [file.name for file in site.sales.glob("Files/*.txt")] == ["note.txt"]


def test_publish_refuses_a_table_that_moved_on(site):
    site.lsm("code", APPEND)
    write_table(site.sales / "Tables/orders", ["id", "customer_id", "amount"], [[14, 1, 1]], mode="append")
    assert "nothing was sent" in site.lsm("publish", "--write-mode", "writethrough", "--yes", status=1).stderr
    assert site.emulator.changes() == []


def test_doctor_reports_each_fault_apart(site):
    def verdicts(**options):
        return {check["name"]: check["verdict"] for check in data(site, "doctor", **options)["checks"]}

    healthy = verdicts()
    assert {"profile and Java", "FUSE", "/lakehouse", "sign-in", "storage"} <= healthy.keys()
    site.emulator.configure(mode="refuse_sign_in")
    broken = verdicts(java_home="/nonexistent", status=1)
    assert [name for name, verdict in broken.items() if verdict == "failed"] == ["profile and Java", "sign-in"]


def test_the_live_check_only_reads_and_names_nothing(site):
    def verdicts():
        done = site.lsm("doctor", "--live", "--json")
        private = ["Analytics", "Sales", "customers", workspace_id("Analytics"), site.emulator.token]
        assert not [word for word in private if word in done.stdout + done.stderr]
        return {found["assumption"]: found["verdict"] for found in json.loads(done.stdout)["data"]["findings"]}

    before = verdicts()
    assert list(before.values()).count("holds") >= 18
    site.emulator.configure(refuse_names=True, honour_begin_from=False)
    changed = {assumption: verdict for assumption, verdict in verdicts().items() if verdict != before[assumption]}
    assert changed == {"Two names address an item": "differs", "beginFrom starts a listing at that name": "differs"}
    assert site.emulator.changes() == []


def test_commands_at_the_same_time_share_one_sandbox(site):
    writes = [["code", f"open('/lakehouse/default/Files/{name}', 'w').close()"] for name in "ab"]
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda args: site.lsm(*args), [*writes, ["tables"], ["diff"], ["status"], ["describe", "orders"]])
        )
    assert [file["path"] for file in data(site, "diff")["files"]] == ["Sales/Files/a", "Sales/Files/b"]
    assert len(data(site, "sandbox", "list")["sandboxes"]) == 1


def test_init_under_uvx_registers_no_path_in_its_cache(site, tmp_path):
    cache, record = tmp_path / "uv-cache", tmp_path / "packages/local_spark_mcp-0.9.0.dist-info"
    cache.mkdir(), record.mkdir(parents=True)
    (cache / "CACHEDIR.TAG").touch()
    (cache / "env").symlink_to(sys.prefix)
    (record / "METADATA").write_text("Name: local-spark-mcp\nVersion: 0.9.0\n")
    origin = {"url": "file:///source", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    lsm = [cache / "env/bin/python", "-c", "from local_spark_mcp._native import lsm_main; exit(lsm_main())"]
    env = site.env() | {"PYTHONPATH": str(record.parent)}
    subprocess.run([*lsm, "init", "--agent", "claude", "--agent", "codex"], env=env, cwd=site.project, check=True)
    claude = json.loads((site.project / ".mcp.json").read_text())["mcpServers"]["local-spark"]
    codex = tomllib.loads((site.project / ".codex/config.toml").read_text())["mcp_servers"]["local-spark"]
    for entry in (claude, codex):
        assert entry["command"] == "uvx"
        assert entry["args"][-2:] == ["local-spark-mcp[fabric-2.0] @ git+file:///source@abc", "local-spark-mcp"]


def test_init_keeps_what_is_there(site):
    project = site.project
    (project / "local-spark.toml").unlink()
    write_notebook(project / "fabric/etl", "Load", "")
    write_notebook(project / "fabric/reports", "Chart", "")
    (project / ".mcp.json").write_text('{"mcpServers": {"other": {"command": "x"}}}')
    (project / "CLAUDE.md").write_bytes(b"# Ours\r\n")
    (project / ".codex").mkdir()
    (project / ".codex/config.toml").write_text('# ours\nmodel = "m"\n')

    site.lsm("init", "--workspace", 'My "WS"', notebooks_root=None)
    config = tomllib.loads((project / "local-spark.toml").read_text())
    assert (config["workspace"], config["notebooks"]) == ({"name": 'My "WS"'}, {"root": "fabric"})
    servers = json.loads((project / ".mcp.json").read_text())["mcpServers"]
    assert list(servers) == ["other", "local-spark"] and os.access(servers["local-spark"]["command"], os.X_OK)
    assert (project / "CLAUDE.md").read_bytes().startswith(b"# Ours\r\n\r\n<!-- local-spark-mcp -->\r\n")
    codex = (project / ".codex/config.toml").read_text()
    assert codex.startswith("# ours") and "local-spark" in tomllib.loads(codex)["mcp_servers"]
    assert all(line.startswith("kept") for line in site.lsm("init").stdout.splitlines())

    (project / ".vscode").mkdir()
    (project / ".vscode/mcp.json").write_text("// ours\n{}")
    assert "yourself" in site.lsm("init", "--agent", "vscode", status=1).stderr
    assert (project / ".vscode/mcp.json").read_text() == "// ours\n{}"
