"""The daemon's listener for executors, on loopback and without Spark."""

import json
import socket

import pytest

from tests.support.executor import ON_LOOPBACK, Executor, address_of
from tests.support.mount import Api, eventually, open_lake, refused


@pytest.fixture
def lake(tmp_path):
    with open_lake(tmp_path) as lake:
        (lake.files / "a.txt").write_text("from OneLake")
        yield lake


def test_an_executor_gets_the_sandboxs_files_and_nothing_else(lake):
    mount = lake.mount(**ON_LOOPBACK, allow_tokens="pbi")
    contact = mount.api.serve_cluster()
    executor = Executor(contact)
    assert executor.get("Files/a.txt") == b"from OneLake"
    executor.put("Files/b.txt", b"from a task")
    assert (mount.files / "b.txt").read_text() == "from a task"
    assert lake.emulator.changes() == []

    assert mount.api.token(audience="pbi") == lake.emulator.token
    others = {"token": {"audience": "pbi"}, "secret": {"vault": "v", "name": "n"}, "shutdown": {}, "serve_cluster": {}}
    for method, params in (others | {"fabric": {"action": "runs", "notebook": "n"}}).items():
        with refused("not_permitted", saying="only read and write files"):
            executor.call(method, params)
    assert contact["secret"] not in mount.log() + mount.daemon_file.read_text()


def test_it_takes_only_tls_and_its_own_secret(lake, tmp_path):
    mount = lake.mount(**ON_LOOPBACK)
    contact = mount.api.serve_cluster()
    with refused("not_permitted"):
        Executor(contact | {"secret": json.loads(mount.daemon_file.read_text())["secret"]})
    with refused("not_permitted"):
        Api(mount.daemon_file, secret=contact["secret"])
    (tmp_path / "plain.json").write_text(json.dumps(contact))
    with pytest.raises(ConnectionError):
        Api(tmp_path / "plain.json")


def is_listening(contact):
    with socket.socket() as probe:
        return probe.connect_ex(address_of(contact)) == 0


def test_it_listens_only_while_a_driver_needs_it(lake):
    mount = lake.mount(**ON_LOOPBACK)
    driver = Api(mount.daemon_file)
    contact = driver.serve_cluster()
    executor = Executor(contact)
    driver.stream.close()
    eventually(lambda: not is_listening(contact))
    with pytest.raises(OSError):
        executor.stat(path="Files/a.txt")
    assert mount.api.serve_cluster()["secret"] != contact["secret"]


@pytest.mark.parametrize("setting", ON_LOOPBACK)
def test_it_needs_both_a_cluster_and_an_address(lake, setting):
    with refused("invalid", saying="serves no cluster"):
        lake.mount(**{setting: ON_LOOPBACK[setting]}).api.serve_cluster()


def test_a_snapshot_is_not_scattered_over_the_workers(site):
    assert "their own disks" in site.lsm("snapshot", "orders", "--to", "fixtures", **ON_LOOPBACK, status=2).stderr


def test_a_missing_or_vague_address_is_explained(site):
    assert "one IP address" in site.lsm("config", driver_address="0.0.0.0", status=2).stderr
    failed = site.lsm("sql", "SELECT 1", master=ON_LOOPBACK["master"], status=3)
    assert "set spark.driver_address" in failed.stderr
