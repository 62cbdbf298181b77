import os
import socket
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Home, Host, make_writable  # noqa: E402 (its asserts are rewritten on import)


@pytest.fixture(scope="session")
def refusing_url():
    """An address that refuses every connection: its port is held, and never listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def new_home(tmp_path_factory, refusing_url):
    """Makes another machine, as it were: an empty cache, no settings, and no HTTP beyond loopback."""
    with ExitStack() as cleanup:

        def make():
            folder = tmp_path_factory.mktemp("user")
            cleanup.callback(make_writable, folder)
            return Home(folder, proxy=refusing_url)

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
