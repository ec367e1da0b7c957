"""Where tokens come from, and where they go. A proxy on loopback plays Microsoft's hosts, and scripts play `az`."""

import json
import select
import shutil
import socket
import time
from contextlib import suppress

import pytest

from tests.filesystem.microsoft import APPLICATION, SERVICE_PRINCIPAL, behind_proxy
from tests.support.mount import ApiError, eventually, refused, snapshot, write_tree

TREE = {f"folder{n}/file": b"%d" % n for n in range(10)}
# Records its arguments, then prints the reply that a test left beside it. Only builtins, since the PATH is bare.
TOOL = """#!/bin/sh
echo "$@" >>"$0.calls"
read -r reply <"$0.reply" || { echo "ERROR: Please run 'az login' to setup account." >&2; exit 1; }
echo "$reply"
"""


class User:
    """Their PATH holds only the tools that a test installs, so a real `az` on this machine is never run."""

    def __init__(self, lake, env):
        self.lake, self.bin = lake, lake.folder / "bin"
        self.bin.mkdir()
        for helper in filter(None, map(shutil.which, ["fusermount3", "sh"])):
            (self.bin / helper.rpartition("/")[2]).symlink_to(helper)
        self.env = env | {"PATH": self.bin}

    def install(self, tool):
        (self.bin / tool).write_text(TOOL)
        (self.bin / tool).chmod(0o755)
        (self.bin / f"{tool}.calls").touch()
        self.log_out(tool)

    def log_in(self, tool, token):
        self.install(tool)
        az = {"accessToken": token, "expires_on": int(time.time()) + 3600, "tokenType": "Bearer"}
        azd = {"token": token, "expiresOn": "2099-01-01T00:00:00Z"}
        (self.bin / f"{tool}.reply").write_text(json.dumps(az if tool == "az" else azd) + "\n")

    def log_out(self, tool):
        (self.bin / f"{tool}.reply").write_text("")

    def calls(self, tool):
        return (self.bin / f"{tool}.calls").read_text().splitlines()

    def failed_start(self, env=None, **settings):
        path = self.lake.mountpoint("main")
        return self.lake.lsm_mount("--daemon", path, status=None, env=self.env | (env or {}), **settings)


@pytest.fixture
def user(lake):
    write_tree(lake.files, TREE)
    with behind_proxy(lake) as env:
        yield User(lake, env)


@pytest.mark.parametrize("tool", ["az", "azd"])
def test_a_developer_tool_is_asked_once_for_each_service(lake, user, tool):
    user.log_in(tool, lake.emulator.token)
    assert snapshot(lake.mount(env=user.env, tenant="contoso.example").files) == TREE
    assert len(user.calls(tool)) == 2
    assert all("contoso.example" in call for call in user.calls(tool))


def test_both_tokens_are_asked_for_at_once(lake, user):
    user.log_in("az", lake.emulator.token)
    await_both = 'until { read -r one && read -r two; } <"$0.calls"; do :; done\nread -r reply'
    (user.bin / "az").write_text(TOOL.replace("read -r reply", await_both))
    try:
        assert snapshot(lake.mount(env=user.env).files) == TREE
    finally:
        (user.bin / "az.calls").write_text("end\nthe wait\n")


def test_a_service_principal_comes_before_az(lake, user):
    user.log_in("az", lake.emulator.token)
    assert snapshot(lake.mount(env=user.env | SERVICE_PRINCIPAL).files) == TREE
    assert (lake.emulator.stats()["tokens_issued"], user.calls("az")) == (2, [])


def test_a_workload_identity(lake, user):
    (lake.folder / "federated").write_text("emulator-secret")
    env = user.env | APPLICATION | {"AZURE_FEDERATED_TOKEN_FILE": lake.folder / "federated"}
    assert snapshot(lake.mount(env=env).files) == TREE
    assert lake.emulator.stats()["tokens_issued"] == 2


def test_a_token_is_renewed_before_it_expires(lake, user):
    lake.emulator.configure(token_lifetime_s=4)
    mount = lake.mount(env=user.env | SERVICE_PRINCIPAL, listing_ttl=0)
    eventually(lambda: mount.api.list(path="Files") and lake.emulator.stats()["tokens_issued"] > 3)
    assert lake.emulator.stats()["tokens_refused"] == 0


def test_a_fresh_az_login_takes_effect_without_a_restart(lake, user):
    def read():
        with suppress(ApiError):
            return mount.api.get("Files/folder1/file")

    user.log_in("az", lake.emulator.token)
    mount = lake.mount(env=user.env)
    mount.api.get("Files/folder0/file")
    user.log_out("az")
    lake.emulator.configure(token="after-the-login")
    with refused("sign_in", saying="az login"):
        mount.api.get("Files/folder1/file")
    user.log_in("az", "after-the-login")
    assert eventually(read) == b"1"
    assert lake.emulator.token not in mount.log()


@pytest.mark.parametrize("az_is_installed", [False, True])
def test_with_no_sign_in_it_says_what_to_run_and_tries_no_managed_identity(user, az_is_installed):
    if az_is_installed:
        user.install("az")
    # With these variables, Azure's library would ask this socket for a managed identity's token.
    with socket.create_server(("127.0.0.1", 0)) as identity:
        env = {"IDENTITY_ENDPOINT": f"http://127.0.0.1:{identity.getsockname()[1]}", "IDENTITY_HEADER": "header"}
        assert "az login" in user.failed_start(env)
        assert select.select([identity], [], [], 0)[0] == []


def test_a_wrong_client_secret_is_reported_and_not_echoed(user):
    message = user.failed_start(APPLICATION | {"AZURE_CLIENT_SECRET": "mistyped-secret"})
    assert "AADSTS7000215" in message
    assert "mistyped-secret" not in message


def test_the_users_own_sign_in_goes_to_no_other_endpoint(lake, user):
    user.log_in("az", lake.emulator.token)
    assert "LOCAL_SPARK_TOKEN" in user.failed_start(lake.emulator.env | {"LOCAL_SPARK_TOKEN": None})
    assert (lake.emulator.stats()["requests"], user.calls("az")) == (0, [])


def test_a_certificate_that_the_system_does_not_trust_is_refused(lake, user):
    user.log_in("az", lake.emulator.token)
    assert "certificate" in user.failed_start({"SSL_CERT_FILE": None})
    assert lake.emulator.stats()["requests"] == 0
