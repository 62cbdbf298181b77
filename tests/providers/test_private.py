import base64
import json
import subprocess

import pytest

from canarchy_skills import Code
from canarchy_skills.cli.app import run
from tests.providers.samples import PDF, PDF_DIGEST, SECRET, git_answer, under, with_login, zip_of
from tests.support import Executable, Response, refused, write_files


def logins(host):
    """Each different login that the host was sent, in order."""
    headers = dict.fromkeys(request.headers["Authorization"] for request in host.requests)
    return [header and base64.b64decode(header.removeprefix("Basic ")).decode() for header in headers]


def helper(password):
    return f'\thelper = "!f() {{ echo username=reader; echo password={password}; }}; f"\n'


def test_a_password_in_the_address_is_used_and_not_kept(host, repo, fetch):
    host.password = "p@ss:/#é"
    fetched = fetch(with_login(repo.url, "p%40ss:%2F%23%C3%A9") + "#pdf")
    assert (fetched.ref, fetched.source_ref, fetched.sha256) == (f"{repo.url}#pdf", repo.url, PDF_DIGEST)
    refused(Code.AUTH_FAILED, fetch, with_login(repo.url, "wrong"))
    assert "private" in refused(Code.AUTH_FAILED, fetch, repo.url).hint


@pytest.mark.parametrize(
    "files",
    [
        {".netrc": f"machine 127.0.0.1 login reader password {SECRET}\n"},
        {".netrc": f"machine 127.0.0.1\r\n\tlogin reader\r\n\tpassword {SECRET}\r\n"},
        {".gitconfig": f"[credential]\n{helper(SECRET)}"},
        {".gitconfig": "[credential]\n\thelper = store\n", ".git-credentials": "{login_url}\n"},
        {".gitconfig": f'[credential "http://other.test"]\n{helper("other")}[credential "{{url}}"]\n{helper(SECRET)}'},
        {
            ".gitconfig": "[credential]\n\thelper = vault --team\n\tusername = reader\n",
            "bin/git-credential-vault": Executable(f'#!/bin/sh\n[ "$*" = "--team get" ] && echo password={SECRET}\n'),
        },
    ],
    ids=["netrc", "netrc from Windows", "shell", "store", "scoped", "program"],
)
def test_a_stored_login_is_sent_once_the_host_asks(home, host, repo, fetch, monkeypatch, files):
    def filled(text):
        return text.replace("{url}", host.url).replace("{login_url}", with_login(host.url))

    write_files(home.path, {name: filled(file) if isinstance(file, str) else file for name, file in files.items()})
    monkeypatch.setenv("PATH", f"{home.path}/bin", prepend=":")
    host.password = SECRET
    assert fetch(f"{repo.url}#skills/pdf").sha256 == PDF_DIGEST
    assert logins(host) == [None, f"reader:{SECRET}"]
    assert [request.new_connection for request in host.requests] == [True, False, False, False]


@pytest.mark.parametrize(("reset", "tried"), [("", ["system", "xdg", "a", "b"]), ("\thelper =\n", ["a", "b"])])
def test_helpers_are_tried_in_gits_order(home, host, repo, fetch, monkeypatch, reset, tried):
    configs = {
        "system": helper("system"),
        ".config/git/config": helper("xdg"),
        ".gitconfig": reset + helper("a") + helper("b"),
    }
    write_files(home.path, {name: f"[credential]\n{text}" for name, text in configs.items()})
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", f"{home.path}/system")
    monkeypatch.delenv("GIT_CONFIG_NOSYSTEM")
    host.password = SECRET
    refused(Code.AUTH_FAILED, fetch, repo.url)
    assert logins(host) == [None, *(f"reader:{name}" for name in tried)]


def test_the_hint_names_the_machine_that_netrc_needs(home, host, repo, fetch):
    host.password = SECRET
    machine = refused(Code.AUTH_FAILED, fetch, repo.url).hint.partition("credentials for ")[2].split()[0]
    write_files(home.path, {".netrc": f"machine {machine} login reader password {SECRET}\n"})
    assert fetch(f"{repo.url}#pdf").sha256 == PDF_DIGEST


def test_a_host_that_keeps_failing_is_not_blamed_on_the_address(host, repo, fetch):
    host.intercept = lambda request, answer: Response(503)
    assert refused(Code.FETCH_FAILED, fetch, repo.url).hint == "Try again later."


def test_netrcs_default_login_goes_to_no_one(home, host, repo, fetch):
    netrc = f"machine 127.0.0.1 login reader\ndefault login reader password {SECRET}\n"
    write_files(home.path, {".netrc": netrc})
    host.password = SECRET
    refused(Code.AUTH_FAILED, fetch, repo.url)


@pytest.mark.parametrize(
    ("variable", "owner", "user"),
    [
        ("GH_TOKEN", "github.com", "x-access-token"),
        ("GITHUB_TOKEN", "github.com", "x-access-token"),
        ("GITLAB_TOKEN", "gitlab.com", "oauth2"),
    ],
)
def test_a_token_goes_to_its_own_host_alone(web, fetch, monkeypatch, variable, owner, user):
    web.repository().commit(PDF)
    monkeypatch.setenv(variable, SECRET)
    fetch(f"https://{owner}/team/skills")
    web.password = SECRET
    for other in {"github.com", "gitlab.com", "git.example.com", f"{owner}:8443"} - {owner}:
        refused(Code.AUTH_FAILED, fetch, f"https://{other}/team/skills")
    assert logins(web) == [None]
    assert fetch(f"https://{owner}/team/skills").sha256 == PDF_DIGEST
    assert logins(web) == [None, f"{user}:{SECRET}"]


def test_a_token_for_another_repository_gives_way_to_the_next_login(home, web, fetch, monkeypatch):
    web.repository().commit(PDF)
    web.password = SECRET
    web.intercept = lambda request, answer: Response(404) if logins(web)[-1] == "x-access-token:job" else answer()
    monkeypatch.setenv("GITHUB_TOKEN", "job")
    write_files(home.path, {".netrc": f"machine github.com login reader password {SECRET}\n"})
    assert fetch("team/skills").sha256 == PDF_DIGEST


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "GIT_SSL_CAINFO"])
def test_a_private_authority_is_trusted_once_named(tls_host, fetch, monkeypatch, variable):
    repo = tls_host.repository()
    repo.commit(PDF)
    assert "SSL_CERT_FILE" in refused(Code.FETCH_FAILED, fetch, repo.url).hint
    monkeypatch.setenv(variable, "absent.pem")
    refused(Code.CONFIG_INVALID, fetch, repo.url)
    monkeypatch.setenv(variable, str(tls_host.authority))
    assert fetch(repo.url).sha256 == PDF_DIGEST
    assert "mismatch" in refused(Code.FETCH_FAILED, fetch, repo.url.replace("127.0.0.1", "localhost")).message


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_an_authority_that_was_named_to_another_tool_is_trusted(tls_host, fetch, monkeypatch, variable):
    repo = tls_host.repository()
    repo.commit(PDF)
    monkeypatch.setenv(variable, "absent.pem")
    refused(Code.FETCH_FAILED, fetch, repo.url)
    monkeypatch.setenv(variable, str(tls_host.authority))
    assert fetch(repo.url).sha256 == PDF_DIGEST


@pytest.mark.parametrize("others", ["", "/absent:"])
def test_a_folder_of_authorities_is_trusted(tls_host, fetch, monkeypatch, others):
    tls_host.files["/pdf.zip"] = zip_of(PDF)
    subprocess.run(["openssl", "rehash", tls_host.authority.parent], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", f"{others}{tls_host.authority.parent}")
    assert fetch(f"{tls_host.url}/pdf.zip").sha256 == PDF_DIGEST


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_a_proxy_gets_its_own_login_and_one_tunnel(web, fetch, monkeypatch, variable):
    web.repository().commit(PDF)
    monkeypatch.delenv("HTTPS_PROXY")
    monkeypatch.setenv(variable, with_login(web.proxy))
    assert fetch("team/skills").sha256 == PDF_DIGEST
    [tunnel] = web.tunnels
    assert tunnel.startswith("CONNECT github.com:443 ")
    assert base64.b64encode(f"reader:{SECRET}".encode()).decode() in tunnel
    assert logins(web) == [None]


@pytest.mark.parametrize(
    ("proxy", "code"),
    [("http://{}", Code.FETCH_FAILED), ("socks5://{}", Code.FETCH_FAILED), ("gopher://{}", Code.CONFIG_INVALID)],
)
def test_a_proxy_that_fails_is_named_as_the_cause(listen, fetch, monkeypatch, proxy, code):
    def refuse(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")

    monkeypatch.setenv("HTTPS_PROXY", with_login(proxy.format(f"127.0.0.1:{listen(refuse)}")))
    error = refused(code, fetch, "team/skills")
    assert "HTTPS_PROXY" in error.hint
    assert SECRET not in error.message


@pytest.mark.parametrize("path", ["/team/skills.git#pdf", f"/pdf.zip?token={SECRET}"])
def test_a_redirect_to_another_origin_carries_no_secret(new_host, host, repo, fetch, path):
    def redirect(request, answer):
        return Response(302, headers={"Location": host.url + request.path.replace(f"?token={SECRET}", "")})

    first, host.files["/pdf.zip"] = new_host(), zip_of(PDF)
    first.intercept = redirect
    assert fetch(with_login(first.url) + path).sha256 == PDF_DIGEST
    host.password = SECRET
    assert "do not follow a redirect" in refused(Code.AUTH_FAILED, fetch, with_login(first.url) + path).hint
    assert (logins(first), logins(host)) == ([f"reader:{SECRET}"], [None])
    assert not any(SECRET in f"{request.path}{request.headers}" for request in host.requests)


def test_https_is_never_left_for_http(web, host, repo, fetch):
    web.intercept = lambda request, answer: Response(302, headers={"Location": host.url + request.path})
    assert "from https to http" in refused(Code.FETCH_FAILED, fetch, "team/skills").message
    assert host.requests == []


def test_a_planted_secret_is_in_no_output_and_no_file(home, new_host, host, repo, refusing_url, capsys):
    faults = [
        lambda request, answer: Response(403),
        lambda request, answer: Response(500, SECRET.encode(), {"Retry-After": "9999"}),
        lambda request, answer: Response(200, b"<html>", {"Content-Type": "text/html"}),
        lambda request, answer: Response(302, headers={"Location": with_login(host.url) + request.path}),
        lambda request, answer: Response(302, headers={"Location": with_login("ftp://127.0.0.1/")}),
        lambda request, answer: git_answer(f"ERR no {with_login(host.url)}".encode()) if request.body else answer(),
    ]
    host.password, url = SECRET, with_login(host.url)
    host.files["/pdf.zip"] = zip_of(under("pdf"))
    host.files["/catalog.json"] = json.dumps([{"name": "pdf", "url": f"{url}/pdf.zip?token={SECRET}"}]).encode()
    sound = [f"{url}/team/skills.git#pdf", f"{url}/pdf.zip?private_token={SECRET}", f"{url}/catalog.json#pdf"]
    wrong = [
        *(f"{url}/{path}" for path in ("team/skills#absent", "team/skills@absent", "team/skills@a b", "absent.zip")),
        *(f"{url}/team/skills{end}" for end in ("", "#../x", "/-/tree/absent/x", f"@sha256:{'0' * 64}")),
        *(with_login(f"{scheme}://127.0.0.1:{port}/x") for scheme, port in (("ftp", 1), ("http", "port"))),
        *(with_login(repo.url, f"{SECRET}{mark}{SECRET}") for mark in "/#?@ "),
        f"{refusing_url}/x.git".replace("://", f"://{SECRET}@"),
        with_login("https://github.com/team"),
    ]
    statuses = set()

    def attempt(ref):
        for command in (
            ["fetch"],
            ["fetch", "one too many"],
            ["search", "--provider"],
            ["provider", "add", "team"],
            ["add", "--yes"],
        ):
            statuses.add(run([*command, ref, "--json"]))
        for command in (
            ["sync"],
            ["outdated"],
            ["update"],
            ["list"],
            ["cache", "list"],
            ["provider", "remove", "team"],
        ):
            run([*command, "--json"])

    write_files(home.path, {".config/canarchy-skills/config.toml": "[limits]\ntries = 1\n"})
    for ref in wrong + sound:
        attempt(ref)
    for host.intercept in faults:
        for ref in sound:
            attempt(ref)

    output = "".join(capsys.readouterr())
    assert statuses == {0, 1, 3}
    assert Code.INTERNAL_ERROR not in output
    assert [line for line in output.splitlines() if SECRET in line] == []
    files = [path for path in home.path.parent.rglob("*") if path.is_file()]
    assert home.cwd / "skills.lock" in files
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_a_secret_that_a_person_wrote_in_the_project_spreads_no_further(home, host, repo):
    host.password = SECRET
    manifest = home.cwd / "skills.toml"
    manifest.write_text(f'[skills]\npdf = "{with_login(repo.url)}#pdf"\n')
    results = [home.ok("sync"), home.ok("list")]
    host.password = "changed"
    results.append(home.fails(Code.AUTH_FAILED, "update"))
    manifest.write_text(manifest.read_text().removesuffix('"\n'))
    results.append(home.fails(Code.CONFIG_INVALID, "sync"))

    assert not any(SECRET in result.stdout + result.stderr for result in results)
    files = [path for path in home.path.parent.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == [manifest]
