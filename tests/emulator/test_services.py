"""Fabric REST, Entra and Key Vault, and what the emulator does to requests on purpose."""

import base64
import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from tests.support.emulator import item_id, workspace_id
from tests.support.mount import eventually, write_tree

WORKSPACE = f"workspaces/{workspace_id('Analytics')}"
FILES = "Analytics/Sales.Lakehouse/Files"


def test_lakehouses_come_in_pages_and_say_whether_they_have_schemas(emulator, send):
    (emulator.root / "Analytics/Gold.Lakehouse/Tables/dbo").mkdir(parents=True)
    (emulator.root / "Analytics/Load.Notebook").mkdir()
    emulator.configure(page_size=1, empty_pages=True)
    pages, url = [], f"{emulator.fabric}/{WORKSPACE}/lakehouses"
    while url:
        page = send("GET", url).json
        pages.append([(item["displayName"], item["properties"].get("defaultSchema")) for item in page["value"]])
        url = page.get("continuationUri")
        assert url is None or url.endswith(f"?continuationToken={page['continuationToken']}")
    assert pages == [[], [("Gold", "dbo")], [], [("Sales", None)]]
    tables = send("GET", f"{emulator.fabric}/{WORKSPACE}/lakehouses/{item_id('Analytics', 'Gold.Lakehouse')}/tables")
    assert tables.json["errorCode"] == "UnsupportedOperationForSchemasEnabledLakehouse"


def test_a_definition_is_polled_for_and_is_no_change(emulator, send):
    parts = {"valueSets/Test.json": b"{}", "variables.json": b"[]"}
    write_tree(emulator.root / "Analytics/Vars.VariableLibrary", parts | {".active-value-set": b"Test\n"})
    library = f"{emulator.fabric}/{WORKSPACE}/variableLibraries/{item_id('Analytics', 'Vars.VariableLibrary')}"
    assert send("GET", library).json["properties"] == {"activeValueSetName": "Test"}
    operation = send("POST", f"{library}/getDefinition").getheader("location")
    assert [send("GET", operation).json["status"] for _ in range(2)] == ["Running", "Succeeded"]
    served = send("GET", f"{operation}/result").json["definition"]["parts"]
    assert {part["path"]: base64.b64decode(part["payload"]) for part in served} == parts
    assert emulator.changes() == []


def test_an_issued_token_suits_one_service_until_it_expires(emulator, send):
    def sign_in(secret):
        scope = "https://vault.azure.net/.default"
        form = urlencode({"grant_type": "client_credentials", "client_secret": secret, "scope": scope})
        return send("POST", f"{emulator.authority}/tenant/oauth2/v2.0/token", form).json

    write_tree(emulator.root, {".vault/keys/password": b"hunter2"})
    secret = f"{emulator.onelake}/.vault/keys/secrets/password?api-version=7.4"
    assert sign_in("wrong")["error"] == "invalid_client"
    bearer = f"Bearer {sign_in('emulator-secret')['access_token']}"
    assert send("GET", secret, authorization=bearer).json["value"] == "hunter2"
    assert send("GET", f"{emulator.fabric}/workspaces", authorization=bearer).status == 401
    emulator.configure(token_lifetime_s=0)
    assert send("GET", secret, authorization=f"Bearer {sign_in('emulator-secret')['access_token']}").status == 401


@pytest.mark.parametrize(("mode", "status"), [("refuse_sign_in", 401), ("forbidden", 403), ("outage", 503)])
def test_a_refused_change_is_still_logged(emulator, send, files, mode, status):
    emulator.configure(mode=mode)
    assert send("PUT", f"{emulator.onelake}/{FILES}/a?resource=file").status == status
    assert [(change["path"], change["status"]) for change in emulator.changes()] == [(f"{FILES}/a", status)]
    assert not (files / "a").exists()


@pytest.mark.parametrize(("kind", "takes_effect"), [("reset", False), ("lost_reply", True)])
def test_a_lost_reply_takes_effect_and_a_reset_does_not(emulator, send, files, kind, takes_effect):
    emulator.configure(faults={"rate": 1, "kinds": [kind]})
    with pytest.raises(ConnectionError):
        send("PUT", f"{emulator.onelake}/{FILES}/a?resource=file")
    assert (files / "a").exists() == takes_effect


def test_a_seed_repeats_its_faults(emulator, send, files):
    def outcomes(seed):
        emulator.configure(faults={"rate": 0.5, "seed": seed})
        for _ in range(60):
            try:
                yield send("GET", f"{emulator.onelake}/{FILES}/a").status
            except (ConnectionError, http.client.IncompleteRead):
                yield "broken"

    (files / "a").write_bytes(bytes(1000))
    first = list(outcomes(1))
    assert set(first) == {200, 429, 500, 503, "broken"}
    assert first == list(outcomes(1)) != list(outcomes(2))


def test_a_stalled_request_goes_on_when_released(emulator, send, files):
    emulator.configure(faults={"rate": 1, "kinds": ["stall"]})
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(send, "PUT", f"{emulator.onelake}/{FILES}/a?resource=file")
        eventually(emulator.changes)
        assert not (files / "a").exists()
        emulator.configure(faults={})
        assert reply.result().status == 201


@pytest.mark.parametrize(
    "link",
    [
        {"latency_ms": 100, "connect_ms": 100},
        {"connection_bytes_per_s": 5_000_000},
        {"total_bytes_per_s": 20_000_000},
    ],
)
def test_four_downloads_are_no_faster_than_the_link_allows(emulator, send, files, link):
    (files / "a").write_bytes(bytes(1_000_000))
    emulator.configure(link=link)
    start = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, ["GET"] * 4, [f"{emulator.onelake}/{FILES}/a"] * 4))
    assert time.monotonic() - start > 0.19
    assert emulator.stats()["data_bytes_by_path"] == {f"{FILES}/a": 4_000_000}
