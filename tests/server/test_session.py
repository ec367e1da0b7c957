"""A session holds up: interrupts, timeouts, crashes. All of it in plain Python cells, so with no JVM."""

import os
import signal
from pathlib import Path

import pytest
from mcp import MCPError

from tests.support.processes import mounts_of, processes_of, wait_until

FOREVER = "import time; open('running', 'w').close(); time.sleep(600)"


@pytest.fixture
def server(site):
    with site.start() as server:
        yield server


def begin_cell(server, code=FOREVER, **options):
    running = server.project / "running"
    running.unlink(missing_ok=True)
    future = server.begin("call_tool", "run_code", {"code": code}, **options)
    wait_until(running.exists, "the cell runs")
    return future


def test_other_tools_answer_during_a_cell_and_interrupt_keeps_state(server):
    server.code("kept = 7")
    cell = begin_cell(server)
    assert "busy: run_code" in server.call("session_info").text
    for tool in ["list_tables", "shadow_status", "shadow_diff", "mirror_status", "driver_log", "spark_jobs"]:
        server.call(tool)

    assert server.call("interrupt").data["interrupted"] == "run_code"
    assert cell.result().structured_content["error"]["kind"] == "interrupted"
    assert server.call("interrupt").text == "nothing to interrupt"
    assert server.code("time.sleep(0.3); kept") == "7"


def test_cancelling_stops_that_call_and_no_other(server):
    running = begin_cell(server)
    waiting = server.begin("call_tool", "run_code", {"code": "never = 1"})
    last = server.begin("call_tool", "run_code", {"code": "time.sleep(0.3); 'never' in dir()"})
    server.call("session_info")
    waiting.cancel()
    assert "busy" in server.call("session_info").text
    running.cancel()
    assert last.result().structured_content["stdout"].strip() == "False"


def test_a_result_outlives_the_clients_timeout(server):
    server.code("import os, time")
    code = "while not os.path.exists('go'): time.sleep(0.02)\nprint('late')"
    with pytest.raises(MCPError, match="timed out"):
        server.ask("call_tool", "run_code", {"code": code}, read_timeout_seconds=0.5)
    wait_until(lambda: "get_result" in server.call("session_info").text, "the notice comes")
    assert server.call("get_result", wait_seconds=0).data["finished"] is False
    (server.project / "go").touch()
    assert server.call("get_result").text == "late"


def test_a_long_call_sends_progress(server):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    begin_cell(server, f"open('/lakehouse/default/Files/raw/countries.csv').read()\n{FOREVER}", progress_callback=note)
    wait_until(lambda: any("run_code running" in m and "downloaded" in m for m in messages), "progress comes")
    server.call("interrupt")


def test_a_dead_kernel_is_replaced_and_the_sandbox_survives(server):
    server.call("mount_table", lakehouse="Sales", table="customers")
    server.code("open('/lakehouse/default/Files/kept.txt', 'w').write('kept')")
    assert "Segmentation fault" in server.error("run_code", code="import ctypes; ctypes.string_at(0)")
    assert server.code("open('/lakehouse/default/Files/kept.txt').read()") == "'kept'"

    pid = server.call("session_info").data["kernel_pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: "kernel_pid" not in server.call("session_info").data, "the kernel is gone")
    after = server.call("run_code", code="1 + 1").text
    assert "runtime restarted" in after and "SIGKILL" in after and after.endswith("2")
    assert [shadow["table"] for shadow in server.call("shadow_status").data["tables"]] == ["Sales.customers"]


def test_a_dead_daemon_is_replaced(server):
    server.code("open('/lakehouse/default/Files/kept.txt', 'w').write('kept')")
    [pid] = [pid for pid, line in processes_of(server.site).items() if "mount_command" in line]
    os.kill(pid, signal.SIGKILL)
    wait_until(
        lambda: os.listdir(f"/proc/{pid}/task") == [str(pid)] and pid not in processes_of(server.site), "it died"
    )
    after = server.call("run_code", code="open('/lakehouse/default/Files/kept.txt').read()").text
    assert "lsm-mount died" in after and after.endswith("'kept'")


def test_reset_ends_a_cell_that_ignores_interrupts(server):
    cell = begin_cell(server, "open('running', 'w').close()\nsum(range(10**15))")
    assert "Runtime reset" in server.call("reset_runtime").text
    assert "stopped by reset_runtime" in cell.result().content[0].text
    assert server.call("run_code", code="1").text == "1"


def test_children_exit_when_the_server_is_killed(site):
    with site.start() as server:
        cell = begin_cell(server)
        kernel = server.call("session_info").data["kernel_pid"]
        parent = int(Path(f"/proc/{kernel}/stat").read_text().rpartition(")")[2].split()[1])
        assert "local-spark-mcp" in processes_of(site)[parent]
        os.kill(parent, signal.SIGKILL)
        assert cell.exception()
    wait_until(lambda: not processes_of(site) and not mounts_of(site), "nothing is left")


def test_output_is_capped_and_stderr_is_kept(server):
    flood = "import sys\nfor _ in range(1000): print('x' * 100_000)\nprint('end'); print('careful', file=sys.stderr)"
    result = server.call("run_code", code=flood)
    assert len(result.text) < 25_000 and len(result.data["stdout"]) < 25_000
    assert "raise max_bytes" in result.text and result.text.endswith("end\nstderr:\ncareful")

    failed = server.error("run_code", code="print('before')\nraise ValueError('v' * 1_000_000)")
    assert failed.startswith("before") and "ValueError" in failed and len(failed) < 25_000


def test_figures_come_back_as_images(server):
    [image] = server.call("run_code", code="import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()").images
    assert image.mime_type == "image/png" and image.data.startswith("iVBORw0KGgo")


def test_ending_a_session_asks_nothing_of_fabric(site):
    with site.start() as server:
        server.call("mount_lakehouse", lakehouse="Sales")
        site.lsm("refresh")
        site.emulator.reset()
    assert site.emulator.stats()["requests"] == 0
