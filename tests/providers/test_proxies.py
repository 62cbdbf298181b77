"""A proxy that speaks TLS itself, a proxy that fails, and a host that moves from http to https."""

import select
import socket
import ssl
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme

from canarchy_skills import Code
from tests.providers.samples import PDF, PDF_DIGEST, SECRET, under, zip_of
from tests.providers.test_private import helper, logins
from tests.support import Response, refused, write_files


@pytest.fixture
def tls_proxy(home, web, listen, monkeypatch):
    """Puts TLS in front of the proxy of `web`, with a certificate from the authority in ~/proxy.pem."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(home.path / "proxy.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def relay(connection):
        with (
            suppress(OSError),
            context.wrap_socket(connection, server_side=True) as client,
            socket.create_connection(("127.0.0.1", urlsplit(web.proxy).port)) as proxy,
        ):
            peers = {client: proxy, proxy: client}
            while True:
                [ready, *_], _, _ = select.select(list(peers), [], [])
                data = ready.recv(65536)
                if not data:
                    return
                peers[ready].sendall(data)

    monkeypatch.setenv("HTTPS_PROXY", f"https://127.0.0.1:{listen(relay)}")


@pytest.mark.usefixtures("tls_proxy")
def test_an_https_proxy_has_an_authority_of_its_own(home, web, fetch, monkeypatch):
    def git_works():
        return subprocess.run(["git", "ls-remote", address], capture_output=True).returncode == 0

    address = "https://git.example.com/team/skills.git"
    web.repository().commit(PDF)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(web.authority))
    assert not git_works()
    assert "http.proxySSLCAInfo" in refused(Code.FETCH_FAILED, fetch, address).hint
    write_files(home.path, {".gitconfig": f"[http]\nproxySSLCAInfo = {home.path}/proxy.pem\n"})
    assert git_works()
    assert fetch(address).sha256 == PDF_DIGEST


@pytest.mark.parametrize(("status", "sender"), [(407, ": the proxy answered"), (401, "or the proxy (HTTP_PROXY")])
def test_a_refusal_over_plain_http_may_be_the_proxys(host, fetch, monkeypatch, status, sender):
    host.intercept = lambda request, answer: Response(status)
    monkeypatch.setenv("HTTP_PROXY", host.url)
    error = refused(Code.AUTH_FAILED, fetch, "http://git.example.com/team/skills.git")
    assert sender in error.message
    assert ("HTTP_PROXY" if status == 407 else "credentials") in error.hint


def test_a_host_that_is_reached_directly_answers_for_itself(host, repo, fetch):
    host.password = SECRET
    error = refused(Code.AUTH_FAILED, fetch, repo.url)
    assert "proxy" not in f"{error.message} {error.hint}".lower()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_is_down_is_named_and_its_login_is_not(refusing_url, fetch, monkeypatch, scheme):
    monkeypatch.setenv(f"{scheme}_proxy", refusing_url.replace("://", f"://reader:{SECRET}@"))
    error = refused(Code.FETCH_FAILED, fetch, f"{scheme}://git.example.com/team/skills.git")
    assert "through the proxy" in error.message
    assert SECRET not in str(error.faults)


@pytest.mark.parametrize("path", ["team/skills.git#pdf", "pdf.zip"])
@pytest.mark.parametrize("login", ["helper", "variable", "typed"])
def test_a_host_that_redirects_to_https_gets_its_login_there(home, host, web, fetch, monkeypatch, path, login):
    """`host` is the proxy for plain http, and answers as the site's port 80 would."""
    host.intercept = lambda request, answer: Response(301, headers={"Location": f"https{request.path[4:]}"})
    monkeypatch.setenv("HTTP_PROXY", host.url)
    web.repository().commit(under("pdf"))
    web.files["/pdf.zip"] = zip_of(PDF)
    web.password = SECRET
    typed = f"reader:{SECRET}@" if login == "typed" else ""
    if login == "helper":
        write_files(home.path, {".gitconfig": f'[credential "https://gitlab.com"]\n{helper(SECRET)}'})
    elif login == "variable":
        monkeypatch.setenv("GITLAB_TOKEN", SECRET)
    assert fetch(f"http://{typed}gitlab.com/{path}").sha256 == PDF_DIGEST
    assert typed or logins(host) == [None]
