import os
import socket
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.support", "tests.stored.comparing")

from canarchy_skills import Library, Settings  # noqa: E402
from tests.support import Home, Host, make_writable  # noqa: E402 (its asserts are rewritten on import)
from tests.support.faults import Faults  # noqa: E402
from tests.support.launcher import Launcher  # noqa: E402


@pytest.fixture(scope="session")
def launcher():
    with Launcher() as launcher:
        yield launcher


@pytest.fixture(scope="session")
def faults(launcher):
    return Faults(launcher)


@pytest.fixture(scope="session")
def refusing_url():
    """An address that refuses every connection: its port is held, and never listened on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def new_home(tmp_path_factory, refusing_url, launcher):
    """Makes another machine, as it were: an empty cache, no settings, and no HTTP beyond loopback."""
    with ExitStack() as cleanup:

        def make():
            folder = tmp_path_factory.mktemp("user")
            cleanup.callback(make_writable, folder)
            return Home(folder, proxy=refusing_url, launcher=launcher)

        yield make


@pytest.fixture(autouse=True)
def home(new_home, monkeypatch):
    """The home of the commands that a test runs, and of the test's own process."""
    home = new_home()
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(home.cwd)
    return home


@pytest.fixture
def new_host(tmp_path_factory):
    """Makes a `Host` with the given options."""
    with ExitStack() as cleanup:

        def make(**options):
            host = Host(tmp_path_factory.mktemp("host"), **options)
            cleanup.callback(host.close)
            return host

        yield make


@pytest.fixture
def host(new_host):
    return new_host()


@pytest.fixture
def repo(host):
    """An empty repository on the host. A folder or a module that needs skills in it extends this."""
    return host.repository()


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def library(home, warnings):
    return Library(warn=warnings.append)


@pytest.fixture
def offline(warnings):
    """Makes a library that may not use the network, with the settings as they are by then."""
    return lambda: Library(Settings.load(offline=True), warn=warnings.append)


@pytest.fixture
def cache(home):
    return home.path / ".cache/canarchy-skills/v1"
