"""Microsoft's own DFS client agrees with the emulator, so the emulator and our client cannot share a misreading."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from azure.core import MatchConditions
from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError
from azure.core.pipeline.transport import RequestsTransport
from azure.storage.filedatalake import FileSystemClient

from tests.support.emulator import item_id, workspace_id

FILES = f"{item_id('Analytics', 'Sales.Lakehouse')}/Files"
HOST = "https://onelake.invalid"
IF_MISSING = {"match_condition": MatchConditions.IfMissing}


@pytest.fixture
def client(emulator):
    class StaticToken:
        def get_token(self, *_, **__):
            return AccessToken(emulator.token, int(time.time()) + 3600)

    class ToEmulator(RequestsTransport):
        """The client sends a token only to an HTTPS address."""

        def send(self, request, **options):
            request.url = emulator.onelake + request.url.removeprefix(HOST)
            return super().send(request, **options)

    transport = ToEmulator(use_env_settings=False)
    return FileSystemClient(HOST, workspace_id("Analytics"), StaticToken(), transport=transport, retry_total=0)


def refusal(call, *args, **options):
    with pytest.raises(HttpResponseError) as raised:
        call(*args, **options)
    return raised.value.status_code, raised.value.response.headers["x-ms-error-code"]


@pytest.mark.parametrize("name", ["plain.bin", "a b#c?d%e&f+g.bin", "données/日本語.bin"])
def test_a_parallel_upload_reads_back_and_can_be_renamed_and_deleted(client, files, name):
    data = random.Random(1).randbytes(300_000)
    file = client.get_file_client(f"{FILES}/{name}")
    file.upload_data(data, overwrite=True, chunk_size=50_000, max_concurrency=4, metadata={"by": "test"})
    assert (files / name).read_bytes() == data
    assert file.download_file().readall() == data
    assert file.download_file(offset=1000, length=77).readall() == data[1000:1077]
    before = file.get_file_properties()
    assert (before.size, before.metadata) == (len(data), {"by": "test"})

    moved = file.rename_file(f"{client.file_system_name}/{FILES}/moved")
    assert not (files / name).exists()
    after = moved.get_file_properties()
    assert after.etag != before.etag and after.metadata == before.metadata
    moved.delete_file()
    assert not (files / "moved").exists()


def test_an_empty_file_downloads(client, files):
    (files / "empty").touch()
    assert client.get_file_client(f"{FILES}/empty").download_file().readall() == b""


@pytest.mark.parametrize("empty_pages", [False, True])
def test_a_paged_listing_gives_each_path_once(client, emulator, files, empty_pages):
    for name in ["a/b/1", "a/b/2", "a/c", "a.txt", "z/é"]:
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_text(name)
    emulator.configure(empty_pages=empty_pages)
    paths = list(client.get_paths(FILES, max_results=3))
    expected = ["a", "a/b", "a/b/1", "a/b/2", "a/c", "a.txt", "z", "z/é"]
    assert [path.name for path in paths] == [f"{FILES}/{name}" for name in expected]
    assert emulator.stats()["operations"] == {"list": 6 if empty_pages else 3}
    assert [(path.is_directory, path.content_length) for path in paths[1:3]] == [(True, 0), (False, 5)]
    for moment in (paths[2].last_modified, paths[2].creation_time):
        assert abs(moment.replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(minutes=5)
    assert len(list(client.get_paths(FILES, recursive=False))) == 3


def test_appended_bytes_show_only_after_a_contiguous_flush(client, files):
    file = client.create_file(f"{FILES}/log")
    file.append_data(b"world", offset=6)
    assert refusal(file.flush_data, 11) == (400, "InvalidFlushPosition")
    file.append_data(b"hello ", offset=0)
    assert (files / "log").read_bytes() == b""
    file.flush_data(6, retain_uncommitted_data=True)
    assert (files / "log").read_bytes() == b"hello "
    file.flush_data(11)
    file.append_data(b"!", offset=11, flush=True)
    assert (files / "log").read_bytes() == b"hello world!"


def test_conditions_notice_a_change_made_on_disk(client, files):
    (files / "a").write_text("one")
    file = client.get_file_client(f"{FILES}/a")
    unchanged = {"etag": file.get_file_properties().etag, "match_condition": MatchConditions.IfNotModified}
    assert file.download_file(**unchanged).readall() == b"one"
    (files / "a").write_text("other")
    assert refusal(file.download_file, **unchanged) == (412, "ConditionNotMet")
    assert refusal(file.delete_file, **unchanged) == (412, "ConditionNotMet")
    assert refusal(file.flush_data, 5, **unchanged) == (412, "ConditionNotMet")
    assert refusal(file.create_file, **IF_MISSING) == (409, "PathAlreadyExists")
    assert (files / "a").read_text() == "other"


def test_the_conditions_of_a_rename_are_about_its_destination(client, files):
    (files / "source").write_text("source")
    (files / "taken").write_text("taken")
    source, taken = (client.get_file_client(f"{FILES}/{name}") for name in ("source", "taken"))
    to = f"{client.file_system_name}/{FILES}"
    same = MatchConditions.IfNotModified
    source_etag, taken_etag = source.get_file_properties().etag, taken.get_file_properties().etag

    rename = source.rename_file
    assert refusal(rename, f"{to}/taken", **IF_MISSING) == (409, "PathAlreadyExists")
    assert refusal(rename, f"{to}/taken", etag=source_etag, match_condition=same) == (412, "ConditionNotMet")
    wrong_source = {"source_etag": taken_etag, "source_match_condition": same}
    assert refusal(rename, f"{to}/taken", **wrong_source) == (412, "SourceConditionNotMet")
    assert refusal(rename, f"{to}/no/parent") == (404, "RenameDestinationParentPathNotFound")
    rename(f"{to}/taken", etag=taken_etag, match_condition=same)
    assert (files / "taken").read_text() == "source"
    assert refusal(rename, f"{to}/again") == (404, "SourcePathNotFound")


def test_a_folder_is_made_renamed_and_deleted(client, files):
    folder = client.create_directory(f"{FILES}/a/b")
    folder.create_file("c")
    to = f"{client.file_system_name}/{FILES}"
    assert refusal(folder.rename_directory, f"{to}/a/b/inside") == (409, "InvalidRenameSourcePath")
    assert refusal(client.create_file, f"{FILES}/a/b/c/d") == (409, "PathConflict")
    moved = folder.rename_directory(f"{to}/moved")
    assert (files / "moved/c").is_file()
    moved.delete_directory()
    assert [path.name for path in files.iterdir()] == ["a"]
