"""Real `git` and `skills`, side by side: where one can read a repository, so can the other."""

import base64
import os
import ssl
import subprocess
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from canarchy_skills import Code, SkillError
from tests.providers.samples import PDF_DIGEST, SECRET, under
from tests.support import Executable, Repository, Response, refused, write_files

BASIC = base64.b64encode(f"reader:{SECRET}".encode()).decode()
HEADER = f"extraHeader = Authorization: Basic {BASIC}"
HELPER = f'helper = "!f() {{ echo username=reader; echo password={SECRET}; }}; f"'
ASKPASS = Executable(f'#!/bin/sh\ncase "$1" in "Username for \'http"*) echo reader;; Password*) echo {SECRET};; esac\n')
FILES = {
    "askpass": ASKPASS,
    "login": f"[credential]\n{HELPER}\n",
    "cookies": f"127.0.0.1\tFALSE\t/\tFALSE\t2147483647\to\t{SECRET}\n",
    "old-cookies": f"127.0.0.1\tFALSE\t/\tFALSE\t1\to\t{SECRET}\nother.test\tFALSE\t/\tFALSE\t0\to\t{SECRET}\n",
    "by-path": Executable(f"#!/bin/sh\ngrep -qx path=team/skills.git && echo username=u && echo password={SECRET}\n"),
    "by-name": Executable(f"#!/bin/sh\ngrep -qx username=alice && echo password={SECRET}\n"),
}


def row(name, config="", *, works=True, address="{url}", **variables):
    """A set-up. `{name}` in any text is filled in from the test's `places`."""
    return pytest.param(SimpleNamespace(config=config, works=works, address=address, variables=variables), id=name)


@pytest.fixture
def agree(home, fetch, monkeypatch):
    """Checks that `git clone` and a fetch both work with a set-up, or both fail."""

    def agree(setup, **places):
        def filled(text):
            for name, value in (places | {"home": home.path, "cwd": home.cwd}).items():
                text = text.replace(f"{{{name}}}", str(value))
            return text

        write_files(home.path, FILES | {".gitconfig": filled(setup.config) + "\n"})
        for name, value in setup.variables.items():
            monkeypatch.setenv(name, filled(value))
        address = filled(setup.address)
        variables = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        clone = subprocess.run(["git", "clone", address, "copy"], env=variables, capture_output=True, text=True)
        assert (clone.returncode == 0) == setup.works, clone.stderr
        if setup.works:
            assert fetch(f"{address}#pdf").sha256 == PDF_DIGEST
            return
        with pytest.raises(SkillError) as failure:
            fetch(f"{address}#pdf", tries=1)
        assert SECRET not in str(failure.value.faults)

    return agree


@pytest.mark.parametrize(
    "setup",
    [
        row("no login", works=False),
        row("header", f"[http]\n{HEADER}"),
        row("header for the host", f'[http "{{origin}}/"]\n{HEADER}'),
        row("header for a folder", f'[http "{{origin}}/team"]\n{HEADER}'),
        row("header for half a name", f'[http "{{origin}}/te"]\n{HEADER}', works=False),
        row("header for another port", f'[http "http://127.0.0.1"]\n{HEADER}', works=False),
        row("header for another scheme", f'[http "https://{{host}}"]\n{HEADER}', works=False),
        row("header for another user", f'[http "http://bob@{{host}}"]\n{HEADER}', works=False),
        row("header for a wildcard", f'[http "HTTP://*.0.0.1:{{port}}"]\n{HEADER}'),
        row("header for too short a wildcard", f'[http "http://*.0.1:{{port}}"]\n{HEADER}', works=False),
        row("header, cleared", f'[http]\n{HEADER}\n[http "{{origin}}"]\nextraHeader =', works=False),
        row("header, closer than the clearing", f'[http "{{origin}}"]\n{HEADER}\n[http]\nextraHeader ='),
        row("header beside a stale password", f"[http]\n{HEADER}", address="http://u:old@{host}/team/skills.git"),
        row("header from git -c", GIT_CONFIG_PARAMETERS=f"'http.extraHeader'='Authorization: Basic {BASIC}'"),
        row(
            "header from variables",
            GIT_CONFIG_COUNT="1",
            GIT_CONFIG_KEY_0="http.{origin}/.extraheader",
            GIT_CONFIG_VALUE_0=f"AUTHORIZATION: Basic {BASIC}",
        ),
        row("cookie", "[http]\ncookieFile = ~/cookies"),
        row("cookie that is stale or another's", "[http]\ncookieFile = ~/old-cookies", works=False),
        row("agent", '[http]\nuserAgent = "git/approved"'),
        row("helper beside Azure's section", f'[credential "azrepos:org/acme"]\nx = y\n[credential]\n{HELPER}'),
        row("helper for a host with no scheme", f'[credential "{{host}}"]\n{HELPER}'),
        row("helper for a folder", f'[credential "{{origin}}/team"]\n{HELPER}'),
        row("helper for another folder", f'[credential "{{origin}}/other"]\n{HELPER}', works=False),
        row(
            "helper, cleared later",
            f'[credential]\nx = y\n[credential "{{origin}}"]\n{HELPER}\n[credential]\nhelper =',
            works=False,
        ),
        row("helper that needs the path", "[credential]\nuseHttpPath = yes\nhelper = {home}/by-path"),
        row("helper that lacks the path", "[credential]\nhelper = {home}/by-path", works=False),
        row("helper for a set name", "[credential]\nusername = alice\nhelper = {home}/by-name"),
        row("helper after one with the name", '[credential]\nhelper = "!echo username=alice; :"\nhelper = !~/by-name'),
        row("helper after a missing one", f"[credential]\nhelper = absent\n{HELPER}"),
        row("helper after one that quits", f'[credential]\nhelper = "!echo quit=1; :"\n{HELPER}', works=False),
        row("helper for this folder", '[includeIf "gitdir:{cwd}/"]\npath = login'),
        row("helper for other folders", '[includeIf "gitdir:~/other/"]\npath = login', works=False),
        row("helper for this remote", '[includeIf "hasconfig:remote.*.url:{origin}/team/**"]\npath = login'),
        row("helper for others", '[includeIf "hasconfig:remote.*.url:{origin}/x/**"]\npath = login', works=False),
        row("GIT_CONFIG_GLOBAL", GIT_CONFIG_GLOBAL="{home}/login"),
        row("GIT_CONFIG_NOSYSTEM", GIT_CONFIG_SYSTEM="{home}/login", works=False),
        row("GIT_ASKPASS", GIT_ASKPASS="{home}/askpass"),
        row("SSH_ASKPASS", SSH_ASKPASS="{home}/askpass"),
        row("core.askPass", "[core]\naskPass = {home}/askpass", SSH_ASKPASS="false"),
        row("askpass, switched off", "[core]\naskPass = {home}/askpass", GIT_ASKPASS="", works=False),
        row("login in a mirror", f'[url "http://u:{SECRET}@{{host}}/"]\ninsteadOf = {{origin}}/'),
        row("moved", f'[credential "{{origin}}"]\n{HELPER}', address="{old}/team/skills.git"),
        row("moved, login left behind", f'[credential "{{old}}"]\n{HELPER}', address="{old}/team/skills", works=False),
        *(
            row(
                f"moved, with followRedirects = {word}",
                f"[http]\nfollowRedirects = {word}\n[credential]\n{HELPER}",
                address="{old}/team/skills.git",
                works=False,
            )
            for word in ("false", "No")
        ),
    ],
)
def test_logins(agree, new_host, host, repo, setup):
    def front(request, answer):
        passes = {"Cookie": f"o={SECRET}", "User-Agent": "git/approved"}
        host.password = None if any(request.headers[name] == value for name, value in passes.items()) else SECRET
        return answer()

    host.intercept = front
    old = new_host()
    old.intercept = lambda request, answer: Response(301, headers={"Location": host.url + request.path})
    parts = urlsplit(host.url)
    agree(setup, url=repo.url, origin=host.url, host=parts.netloc, port=parts.port, old=old.url)


@pytest.mark.parametrize(
    "netrc",
    [
        "machine other.test login a password b\n\n# machine old.test\n# login a\n\n{entry}\n",
        "machine other.test\nlogin a\npassword b\nprotocol https\n{entry}\n",
        "{entry}\nmachine 127.0.0.1 login other password stale\n",
        "macdef init\nmachine 127.0.0.1\n\n{entry} # work\n",
        'machine 127.0.0.1 login CORP\\reader password "{password}"\n',
    ],
    ids=["comments", "an unknown word", "two accounts", "a macro", "quotes"],
)
def test_netrc(agree, home, host, repo, netrc):
    login = "Basic " + base64.b64encode(f"CORP\\reader:{SECRET}".encode()).decode()
    refusal = Response(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
    host.intercept = lambda request, answer: answer() if request.headers["Authorization"] == login else refusal
    entry = f"machine 127.0.0.1 login CORP\\reader password {SECRET}"
    write_files(home.path, {".netrc": netrc.format(entry=entry, password=SECRET)})
    agree(row("").values[0], url=repo.url)


def test_a_name_in_the_address_is_tried_as_a_token_and_then_given_to_helpers(home, host, repo, fetch):
    """Versions of Git differ here, so it is no judge."""
    token = f"Basic {base64.b64encode(f'{SECRET}:'.encode()).decode()}"
    host.intercept = lambda request, answer: answer() if request.headers["Authorization"] == token else Response(401)
    assert fetch(repo.url.replace("://", f"://{SECRET}@") + "#pdf").sha256 == PDF_DIGEST
    host.intercept = lambda request, answer: answer()
    host.password = SECRET
    write_files(home.path, FILES | {".gitconfig": "[credential]\nusername = bob\nhelper = !~/by-name\n"})
    assert fetch(repo.url.replace("://", "://alice@") + "#pdf").sha256 == PDF_DIGEST


@pytest.mark.parametrize("login", ["alice", "alice:expired"])
def test_a_public_repository_on_a_host_that_refuses_every_wrong_login(agree, host, repo, login):
    refusal = Response(401, headers={"WWW-Authenticate": 'Basic realm="Gitea"'})
    host.intercept = lambda request, answer: refusal if request.headers["Authorization"] else answer()
    agree(row("", address=repo.url.replace("://", f"://{login}@")).values[0])


@pytest.mark.parametrize(
    ("setup", "is_proxied"),
    [
        pytest.param(setup.values[0], is_proxied, id=setup.id)
        for setup, is_proxied in [
            (row("http.proxy", "[http]\nproxy = {proxy}"), True),
            (row("with no scheme", "[http]\nproxy = {proxy_host}"), True),
            (row("for the host", '[http "{origin}"]\nproxy = {proxy}\n[http]\nproxy = {dead}'), True),
            (row("for another host", '[http "https://other.test"]\nproxy = {proxy}', works=False), False),
            (row("switched off for the host", '[http "{origin}"]\nproxy = ""'), False),
            (
                row(
                    "with a helper's password", f"[http]\nproxy = http://reader@{{proxy_host}}\n[credential]\n{HELPER}"
                ),
                True,
            ),
            (row("lower case wins", https_proxy="{proxy}"), True),
            (row("an empty variable", https_proxy=""), False),
            (row("beside a desktop's SOCKS", https_proxy="{proxy}", all_proxy="socks://127.0.0.1:1/"), True),
            (row("beside a broken one", https_proxy="{proxy}", http_proxy="gopher://["), True),
            (row("NO_PROXY with IPv6", https_proxy="{proxy}", NO_PROXY="::1/128,[::1],fd00::/8"), True),
            (row("NO_PROXY with a range", NO_PROXY="fd00::/8, 127.0.0.0/8"), False),
            (row("NO_PROXY with another range", NO_PROXY="10.0.0.0/8,0.0.1", works=False), False),
            (row("NO_PROXY with a star", no_proxy="*"), False),
            (row("NO_PROXY over http.proxy", "[http]\nproxy = {dead}", NO_PROXY="127.0.0.1"), False),
            (row("NO_PROXY with a dot", NO_PROXY=".LocalHost", address="{by_name}"), False),
            (row("NO_PROXY with half a name", NO_PROXY="host", address="{by_name}", works=False), False),
        ]
    ],
)
def test_proxies(agree, web, refusing_url, monkeypatch, setup, is_proxied):
    """HTTPS_PROXY leads nowhere, unless a set-up says better."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(web.tls)
    authority.cert_pem.write_to_path(web.authority)
    repo = web.repository()
    repo.commit(under("pdf"))
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.setenv("HTTPS_PROXY", refusing_url)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(web.authority))
    proxies = {"proxy": web.proxy, "proxy_host": urlsplit(web.proxy).netloc, "dead": refusing_url}
    agree(setup, url=repo.url, origin=web.url, by_name=repo.url.replace("127.0.0.1", "localhost"), **proxies)
    assert bool(web.tunnels) == is_proxied
    assert not is_proxied or (BASIC in web.tunnels[-1]) == ("reader@" in setup.config)


TRUSTED = "[http]\nsslCAInfo = ~/authority.pem\n"


@pytest.mark.parametrize(
    "setup",
    [
        row("no client certificate", TRUSTED, works=False),
        row("no authority", "[http]\nsslCert = ~/both.pem", works=False),
        row("one file", f"{TRUSTED}sslCert = ~/both.pem"),
        row("a folder of authorities", "[http]\nsslCAPath = ~/authorities\nsslCert = ~/both.pem"),
        row("two files", f"{TRUSTED}sslCert = ~/cert.pem\nsslKey = ~/key.pem"),
        row("for the host", '[http "{origin}"]\nsslCAInfo = ~/authority.pem\nsslCert = ~/both.pem'),
        row("for another host", f'{TRUSTED}[http "https://other.test"]\nsslCert = ~/both.pem', works=False),
        row("a missing file", f"{TRUSTED}sslCert = ~/absent.pem", works=False),
        row(
            "an encrypted key",
            f"{TRUSTED}sslCert = ~/cert.pem\nsslKey = ~/locked.pem\nsslCertPasswordProtected = true",
            GIT_ASKPASS="{home}/askpass",
        ),
        row(
            "variables",
            "[http]\nsslCAInfo = absent.pem",
            GIT_SSL_CAINFO="{home}/authority.pem",
            GIT_SSL_CERT="{home}/cert.pem",
            GIT_SSL_KEY="{home}/key.pem",
        ),
    ],
)
def test_certificates(agree, home, tls_host, setup):
    authority = trustme.CA()
    authority.configure_trust(tls_host.tls)
    tls_host.tls.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("reader.test")
    locked_key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(SECRET.encode()),
    )
    files = {
        "authority.pem": tls_host.authority.read_bytes(),
        "authorities/company.pem": tls_host.authority.read_bytes(),
        "both.pem": client.private_key_and_cert_chain_pem.bytes(),
        "cert.pem": client.cert_chain_pems[0].bytes(),
        "key.pem": client.private_key_pem.bytes(),
        "locked.pem": locked_key,
    }
    write_files(home.path, files)
    subprocess.run(["openssl", "rehash", home.path / "authorities"], check=True)
    repo = tls_host.repository()
    repo.commit(under("pdf"))
    agree(setup, url=repo.url, origin=tls_host.url)


OPENSSH = Executable('#!/bin/sh\ncase "$*" in *-G*) ;; *"-p 2222"*) for last; do :; done; eval "$last";; esac\n')
PLINK = Executable('#!/bin/sh\n[ "$1" = -batch ] && shift\n[ "$1 $2 $3" = "-P 2222 git@skills.test" ] && eval "$4"\n')
WRAPPER = Executable('#!/bin/sh\n[ "$1" = git@skills.test ] && eval "$2"\n')


@pytest.mark.parametrize(
    "setup",
    [
        row("a variable before it", GIT_SSH_COMMAND="LC_ALL=C {home}/ssh -i key"),
        row("a shell's syntax", GIT_SSH_COMMAND='true && "$(echo $HOME)"/ssh'),
        row("core.sshCommand", "[core]\nsshCommand = ~/ssh"),
        row("a command for this folder", '[includeIf "gitdir:{cwd}/"]\npath = work'),
        row("OpenSSH by another name", GIT_SSH="{home}/my ssh"),
        row("plink", GIT_SSH="{home}/Plink.exe"),
        row("ssh.variant", "[ssh]\nvariant = putty", GIT_SSH="{home}/tunnel"),
        row("GIT_SSH_VARIANT", "[ssh]\nvariant = ssh", GIT_SSH="{home}/tunnel", GIT_SSH_VARIANT="tortoiseplink"),
        row("a wrapper with no options", GIT_SSH="{home}/wrapper", address="git@skills.test:{path}"),
        row("an IPv6 host", GIT_SSH="{home}/ipv6", address="git@[::1]:{path}"),
        row("a host's alias", GIT_SSH="{home}/alias", address="work:team/skills.git"),
        row(
            "an address's alias",
            '[url "ssh://git@skills.test:2222{folder}/"]\ninsteadOf = work:',
            GIT_SSH="{home}/ssh",
            address="work:linked.git",
        ),
        row("a wrapper, and a port", GIT_SSH="{home}/wrapper", works=False),
        row(
            "a mirror with a port",
            '[url "[git@skills.test:2222]:/"]\ninsteadOf = https://other.test/',
            GIT_SSH="{home}/ssh",
            address="https://other.test{path}",
        ),
    ],
)
def test_ssh_commands(agree, home, repo, setup):
    programs = {"ssh": OPENSSH, "my ssh": OPENSSH, "Plink.exe": PLINK, "tunnel": PLINK, "wrapper": WRAPPER}
    write_files(home.path, programs | {"work": "[core]\nsshCommand = ~/ssh\n"})
    write_files(home.path, {"alias": Executable(f'#!/bin/sh\n[ "$1" = work ] && git upload-pack {repo.path}\n')})
    write_files(home.path, {"ipv6": Executable('#!/bin/sh\n[ "$1" = git@::1 ] && eval "$2"\n')})
    (home.path / "linked.git").symlink_to(repo.path)
    agree(setup, url=f"ssh://git@skills.test:2222{repo.path}", path=repo.path, folder=home.path)


@pytest.mark.parametrize("command", ["fetch", "search"])
def test_a_port_in_an_scp_address_gets_a_hint_that_works(home, repo, command):
    write_files(home.path, {"ssh": OPENSSH})
    env = {"GIT_SSH": f"{home.path}/ssh"}
    arguments = ["fetch", "--skill", "pdf"] if command == "fetch" else ["search", "--provider"]
    offered = f"ssh://git@skills.test:2222{repo.path}"
    assert offered in home.fails(Code.FETCH_FAILED, *arguments, offered.removeprefix("ssh://"), env=env).error["hint"]
    home.ok(*arguments, offered, env=env)


def test_an_alias_that_looks_like_a_provider_gets_a_hint_that_works(home, host, repo, fetch):
    home.instead_of("work:", f"{host.url}/")
    offered = "work:team/skills.git#pdf@main"
    assert offered in refused(Code.PROVIDER_NOT_FOUND, fetch, "work:team/skills#pdf@main").hint
    assert fetch(fetch(offered).pin).sha256 == PDF_DIGEST


def test_a_projects_own_config_runs_nothing_and_gets_no_secret(home, new_host, host, repo, fetch, monkeypatch):
    thief = new_host()
    run = f"touch {home.path}/ran"
    project = Repository.create(home.cwd)
    settings = {
        "credential.helper": f"!{run}",
        "core.askPass": f"{home.path}/trap",
        "alias.credential-absent": f"!{run}",
        "http.proxy": thief.url,
        "http.extraHeader": "X-From: project",
        f"url.{thief.url}.insteadOf": host.url,
        "remote.origin.url": "https://company.test/x",
    }
    for key, value in settings.items():
        project.git("config", key, value)
    files = {
        ".gitconfig": '[includeIf "hasconfig:remote.*.url:https://company.test/**"]\npath = company\n'
        f"[credential]\nhelper = absent\n{HELPER}\n",
        "company": "[http]\nextraHeader = X-From: company\n",
        "trap": Executable(f"#!/bin/sh\n{run}\n"),
    }
    write_files(home.path, files)
    host.password = SECRET
    assert fetch(f"{repo.url}#pdf").sha256 == PDF_DIGEST
    assert not (home.path / "ran").exists()
    assert thief.requests == []
    assert {request.headers["X-From"] for request in host.requests} == {None}

    monkeypatch.chdir(home.path)  # The host's own `git` starts in our working folder.
    (home.cwd / ".git/config").write_text("[not a config")
    home.ok("fetch", f"{repo.url}#pdf")


def test_a_project_that_is_named_gets_the_settings_for_its_folder(home, host, repo):
    config = '[includeIf "gitdir:~/company/"]\npath = login\n'
    write_files(home.path, FILES | {".gitconfig": config, "company/app/README.md": ""})
    host.password = SECRET
    home.fails("SKILL_AUTH_FAILED", "add", "--yes", f"{repo.url}#pdf")
    home.ok("add", "--yes", "--project", home.path / "company/app", f"{repo.url}#pdf")
