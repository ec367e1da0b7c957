import shutil
import textwrap
from functools import partial

import pytest

from tests.notebooks.writing import write_notebook
from tests.support.site import open_site

SECRETS = {"secret_from_env": "env-s3cret-value"}


@pytest.fixture(scope="session")
def plain(profile, tmp_path_factory):
    """A server for the tests that need no Spark. It has no Java, so a start by mistake fails the test."""
    with open_site(tmp_path_factory.mktemp("plain")) as site:
        with site.start(profile, java_home="/no-java-here", **SECRETS) as server:
            yield server
        assert site.emulator.changes() == []


class Author:
    """Writes notebooks into a server's project, and runs them."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.write = partial(write_notebook, folder)

    def run(self, name, **arguments):
        return self.server.call("run_notebook", path=name, **{"isolated": True} | arguments)

    def fail(self, name, **arguments):
        return self.server.error("run_notebook", path=name, **{"isolated": True} | arguments)

    def code(self, source):
        return self.server.code(textwrap.dedent(source))

    def error(self, source):
        return self.server.error("run_code", code=textwrap.dedent(source))


def _author(server):
    folder = server.project / "written"
    folder.mkdir()
    yield Author(server, folder)
    shutil.rmtree(folder)


@pytest.fixture
def python(plain):
    yield from _author(plain)


@pytest.fixture
def pyspark(lab):
    yield from _author(lab)
