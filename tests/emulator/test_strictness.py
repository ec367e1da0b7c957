"""OneLake's own rules, which a client library hides."""

import socket
from urllib.parse import quote, urlsplit

import pytest

from tests.support.emulator import item_id, workspace_id

WORKSPACE, ITEM = workspace_id("Analytics"), item_id("Analytics", "Sales.Lakehouse")
FILES = f"{WORKSPACE}/{ITEM}/Files"
LIST = f"{WORKSPACE}?resource=filesystem&directory={ITEM}"


def names(reply):
    return [entry["name"].removeprefix(f"{ITEM}/") for entry in reply.json["paths"]]


@pytest.mark.parametrize(
    ("method", "path", "headers", "outcome"),
    [
        ("GET", "Analytics/Sales.lakehouse/Files/a", {}, (200, None)),
        ("GET", f"Analytics/{ITEM}/Files/a", {}, (400, "FriendlyNameSupportDisabled")),
        ("GET", f"{WORKSPACE}/Sales.Lakehouse/Files/a", {}, (400, "FriendlyNameSupportDisabled")),
        ("GET", f"{WORKSPACE}/{ITEM}.Lakehouse/Files/a", {}, (400, "FriendlyNameSupportDisabled")),
        ("GET", f"{WORKSPACE}/{WORKSPACE}/Files/a", {}, (404, "ArtifactNotFound")),
        ("GET", f"{FILES}/A", {}, (404, "PathNotFound")),
        ("HEAD", f"{FILES}/A", {}, (404, "BlobNotFound")),
        ("HEAD", FILES, {}, (400, "OperationNotAllowedOnThePath")),
        ("GET", f"{FILES}/%2E%2E/Files/a", {}, (400, "InvalidUri")),
        ("GET", f"{FILES}/a", {"authorization": None}, (401, "Unauthorized")),
        ("GET", f"{FILES}/a", {"x_ms_version": None}, (400, "MissingRequiredHeader")),
        ("GET", f"{FILES}/a", {"range": "bytes=-1"}, (400, "InvalidHeaderValue")),
        ("GET", f"{FILES}/a", {"range": "bytes=3-"}, (416, "InvalidRange")),
        ("GET", f"{FILES}/a", {"range": "bytes=2-99"}, (206, None)),
        ("GET", LIST, {}, (400, "MissingRequiredQueryParameter")),
        ("GET", f"{WORKSPACE}?restype=container&comp=list", {}, (400, "IncorrectEndpointError")),
        ("PUT", f"{WORKSPACE}/{ITEM}/Other/a?resource=file", {}, (400, "OperationNotAllowedOnThePath")),
        ("PUT", f"{FILES}?resource=directory", {"if_none_match": "*"}, (409, "PathAlreadyExists")),
        ("DELETE", f"{FILES}?recursive=true", {}, (400, "OperationNotAllowedOnThePath")),
        ("PATCH", f"{FILES}/a?action=setAccessControl", {}, (400, "UnsupportedOperation")),
    ],
)
def test_outcome(emulator, send, files, method, path, headers, outcome):
    (files / "a").write_text("abc")
    assert send(method, f"{emulator.onelake}/{path}", **headers).outcome == outcome


def test_a_create_without_content_length_is_refused(emulator):
    address = urlsplit(emulator.onelake)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"PUT /{FILES}/a?resource=file HTTP/1.1\r\nHost: onelake\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 411")


def test_listings_hold_only_strings_and_the_managed_folders(emulator, send, files):
    (files / "a").write_text("abc")
    reply = send("GET", f"{emulator.onelake}/{WORKSPACE}/{ITEM}/?resource=filesystem&recursive=true")
    assert names(reply) == ["Files", "Files/a", "Functions", "TableMaintenance", "Tables"]
    assert {type(value) for entry in reply.json["paths"] for value in entry.values()} == {str}
    assert (emulator.stats()["listing_bytes"], emulator.stats()["data_bytes"]) == (len(reply.body), 0)


def test_a_page_can_be_asked_for_again_but_only_with_its_token_escaped(emulator, send, files):
    for name in ["a/b/1", "a/b/2", "a/c", "d"]:
        (files / name).mkdir(parents=True)
    url = f"{emulator.onelake}/{LIST}/Files&recursive=true&maxResults=3"
    token = send("GET", url).getheader("x-ms-continuation")
    for _ in range(2):
        assert names(send("GET", f"{url}&continuation={quote(token)}")) == ["Files/a/b/2", "Files/a/c", "Files/d"]
    assert send("GET", f"{url}&continuation={token}").status == 400
    assert names(send("GET", f"{url}&beginFrom=a/c")) == ["Files/a/c", "Files/d"]


def test_deleting_inside_a_shortcut_deletes_at_its_target_and_deleting_it_does_not(emulator, send, files):
    (files / "target").mkdir()
    (files / "target/a").touch()
    (files / "target/b").touch()
    (files / "link").symlink_to(files / "target")
    listed = send("GET", f"{emulator.onelake}/{LIST}/Files&recursive=false&getShortcutMetadata=true").json["paths"]
    assert [(entry["isDirectory"], entry.get("isShortcut")) for entry in listed] == [("true", "true"), ("true", None)]
    (shortcut,) = send("GET", f"{emulator.fabric}/workspaces/{WORKSPACE}/items/{ITEM}/shortcuts").json["value"]
    assert shortcut["target"]["oneLake"] == {"workspaceId": WORKSPACE, "itemId": ITEM, "path": "Files/target"}

    send("DELETE", f"{emulator.onelake}/{FILES}/link/a")
    send("DELETE", f"{emulator.onelake}/{FILES}/link?recursive=true")
    assert sorted(path.name for path in files.rglob("*")) == ["b", "target"]


def test_a_shortcut_to_s3_is_read_only(emulator, send, files):
    (emulator.root / ".s3/bucket").mkdir(parents=True)
    (files / "link").symlink_to(emulator.root / ".s3/bucket")
    assert send("PUT", f"{emulator.onelake}/{FILES}/link/a?resource=file").status == 403


def test_another_account_has_no_managed_folders(emulator, send):
    container = ".account/other.dfs.core.windows.net/raw"
    (emulator.root / container).mkdir(parents=True)
    assert send("PUT", f"{emulator.onelake}/{container}/a?resource=file").status == 201
    assert send("PUT", f"{emulator.onelake}/{container}/b", x_ms_rename_source="/raw/a").status == 201
    assert names(send("GET", f"{emulator.onelake}/{container}?resource=filesystem&recursive=true")) == ["b"]
