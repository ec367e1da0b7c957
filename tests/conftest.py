import pytest

from tests.support.profiles import PROFILES
from tests.support.site import open_site


@pytest.fixture(scope="session", params=PROFILES)
def profile(request):
    """Each profile in turn. pytest runs all tests of one before the other, so one shared Spark is up at a time."""
    return request.param


@pytest.fixture(scope="session")
def lab(profile, tmp_path_factory):
    """The server, and so the Spark, that all tests of a profile share: a `tests.support.server.Server`.

    Give new tables names of your own, and leave the sample tables as you found them.
    `lab.site.start(lab.profile, write_mode="readonly", sandbox="other")` starts a further server beside it.
    """
    with open_site(tmp_path_factory.mktemp(profile)) as site, site.start(profile) as server:
        yield server


@pytest.fixture
def site(tmp_path):
    """A private emulator, project and state folder with no server yet: a `tests.support.site.Site`."""
    with open_site(tmp_path) as site:
        yield site
