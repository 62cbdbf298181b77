"""With `http.pinnedPubkey`, a host that has another key is sent nothing."""

import base64
import hashlib
import select
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from canarchy_skills import Code
from tests.providers.samples import PDF, SECRET, under, zip_of
from tests.support import Response, refused, write_files

WRONG = f"sha256//{base64.b64encode(bytes(32)).decode()}"


def public_key(host, encoding):
    pem = ssl.get_server_certificate(("127.0.0.1", int(host.url.rpartition(":")[2])))
    key = x509.load_pem_x509_certificate(pem.encode()).public_key()
    return key.public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)


def pin_of(host):
    return f"sha256//{base64.b64encode(hashlib.sha256(public_key(host, Encoding.DER)).digest()).decode()}"


def set_pin(home, value, section="http"):
    config = f'[http]\nextraHeader = Private-Token: {SECRET}\n[{section}]\npinnedPubkey = "{value}"\n'
    write_files(home.path, {".gitconfig": config})


@pytest.fixture
def url(tls_host, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_host.authority))
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tls_host.authority))
    tls_host.files["/pdf.zip"] = zip_of(PDF)
    repository = tls_host.repository()
    repository.commit(under("pdf"))
    return repository.url


@pytest.mark.parametrize("value", ["{right}", "{wrong};{right}", "~/key.pem", "~/key.der"])
def test_a_matching_key_is_accepted_as_by_git(home, tls_host, url, fetch, value):
    keys = {"key.pem": public_key(tls_host, Encoding.PEM), "key.der": public_key(tls_host, Encoding.DER)}
    write_files(home.path, keys)
    set_pin(home, value.format(right=pin_of(tls_host), wrong=WRONG))
    subprocess.run(["git", "ls-remote", url], check=True, capture_output=True)
    assert fetch(f"{url}#pdf").name == "pdf"


@pytest.mark.parametrize(("value", "code"), [(WRONG, Code.FETCH_FAILED), ("~/absent.pem", Code.CONFIG_INVALID)])
def test_another_key_is_sent_nothing(home, tls_host, url, fetch, value, code):
    for section in ("http", f'http "{tls_host.url}"'):
        set_pin(home, value, section)
        for ref in (f"{url}#pdf", f"{tls_host.url}/pdf.zip"):
            assert "pinnedPubkey" in refused(code, fetch, ref).hint
    assert tls_host.requests == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_through_a_proxy_the_key_is_the_hosts(home, web, url, listen, fetch, monkeypatch, tmp_path, scheme):
    def tunnel(client):
        with context.wrap_socket(client, server_side=True) as secured:
            relay(secured, socket.create_connection(("127.0.0.1", int(web.proxy.rpartition(":")[2]))))

    if scheme == "https":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "proxy.pem")
        monkeypatch.setenv("GIT_PROXY_SSL_CAINFO", str(tmp_path / "proxy.pem"))
        monkeypatch.setenv("HTTPS_PROXY", f"https://127.0.0.1:{listen(tunnel)}")
    set_pin(home, WRONG)
    assert pin_of(web) in refused(Code.FETCH_FAILED, fetch, "https://git.example.com/team/skills#pdf").message
    assert web.requests == []
    set_pin(home, pin_of(web))
    assert fetch("https://git.example.com/team/skills#pdf").name == "pdf"


def relay(one, other):
    with other, suppress(OSError):
        while data := (ready := select.select([one, other], [], [])[0][0]).recv(65536):
            (other if ready is one else one).sendall(data)


def test_a_redirects_host_is_held_to_its_own_pin(home, web, url, fetch):
    def moved(request, answer):
        if request.headers["Host"] == "git.example.com":
            return Response(302, headers={"Location": "https://gitlab.com/pdf.zip"})
        return answer()

    web.intercept = moved
    set_pin(home, WRONG, 'http "https://gitlab.com"')
    refused(Code.FETCH_FAILED, fetch, "https://git.example.com/pdf.zip")
    assert {request.headers["Host"] for request in web.requests} == {"git.example.com"}
