"""The rules of hosts that cannot run here, each kept by a front on real `git`."""

import json
import os

import pytest

from canarchy_skills import Code
from tests.providers.samples import PDF, PDF_DIGEST, SECRET, git_answer, is_fetch, under, zip_of
from tests.providers.test_private import helper, logins
from tests.providers.test_secrets import carried
from tests.support import Executable, Response, refused, write_files

THROTTLES = {
    "ERR": lambda: git_answer(
        b"ERR GitHub is temporarily limiting some unauthenticated downloads. Please retry later."
    ),
    "429": lambda: Response(429),
}
# Like the real one, it answers with a variable if one is set.
GH = Executable(f'#!/bin/sh\n[ "$*" = "auth token --hostname github.com" ] && echo "${{GH_TOKEN:-{SECRET}}}"\n')


@pytest.fixture
def github(web):
    """GitHub, with the repository `team/skills`."""
    web.repository().commit(under("pdf"))
    return web


@pytest.fixture
def gh(home, monkeypatch):
    """The user has run `gh auth login`."""
    write_files(home.path, {"bin/gh": GH})
    monkeypatch.setenv("PATH", f"{home.path}/bin", prepend=":")


@pytest.fixture
def ssh(home, monkeypatch):
    """Makes `ssh` run a script. Returns the file in which it notes how it was called."""

    def install(script):
        write_files(home.path, {"ssh": Executable(f'#!/bin/sh\necho "$SSH_ASKPASS_REQUIRE $*" >> ~/calls\n{script}\n')})
        monkeypatch.setenv("GIT_SSH", f"{home.path}/ssh")
        return home.path / "calls"

    return install


def options_of(request):
    """What a request of protocol version 0 asks for, after its first `want`."""
    return request.body.decode().splitlines()[0].split()[2:]


def withhold(response, option):
    """The advertisement with one option renamed, which keeps its length."""
    body = response.read().replace(option.encode(), b"x" * len(option))
    return Response(response.status, body, response.headers)


@pytest.mark.parametrize(
    ("needed", "withheld"),
    [("multi_ack_detailed", "unused"), ("multi_ack", "multi_ack_detailed"), ("thin-pack", "unused")],
    ids=["Azure DevOps", "an older Azure DevOps", "dulwich"],
)
def test_a_host_gets_the_option_that_it_insists_on(host, repo, fetch, needed, withheld):
    def front(request, answer):
        if request.method == "GET":
            return withhold(answer(), withheld)
        if needed not in options_of(request) or withheld in options_of(request):
            return Response(400, b"TF401041: Clients must support multi-ack.")
        return answer()

    old = repo.git("rev-parse", "HEAD").strip()
    repo.commit({"later": "x"})
    host.protocol = 0
    host.filters = False
    host.intercept = front
    assert fetch(f"{repo.url}#pdf").sha256 == PDF_DIGEST
    assert fetch(f"{repo.url}#pdf@{old}").sha256 == PDF_DIGEST


@pytest.fixture
def old_pin(repo):
    """A pin behind a megabyte of history that it does not need."""
    old = repo.commit({"before": os.urandom(500_000)})
    repo.commit({"after": os.urandom(500_000)})
    return f"{repo.url}#skills/pdf@{old}"


def advertise_like_azure(host, refuse=lambda request: None):
    def front(request, answer):
        if request.method == "GET":
            return withhold(answer(), "allow-reachable-sha1-in-want")
        return refuse(request) or answer()

    host.protocol = 0
    host.intercept = front


def test_azure_is_asked_by_id_and_with_a_filter(host, old_pin, fetch):
    advertise_like_azure(host)
    assert fetch(old_pin).sha256 == PDF_DIGEST
    assert sum(request.sent for request in host.requests) < 10_000


@pytest.mark.parametrize("refusal", [git_answer(b"ERR not our ref"), Response(400, b"TF401035")], ids=["ERR", "400"])
def test_a_host_that_advertises_so_and_sends_only_tips_still_serves(host, repo, old_pin, fetch, refusal):
    tip = repo.git("rev-parse", "HEAD").strip()
    advertise_like_azure(host, lambda request: None if f"want {tip}".encode() in request.body else refusal)
    assert fetch(old_pin).sha256 == PDF_DIGEST


def test_azures_sign_in_page_is_taken_as_a_request_for_the_login(home, host, repo, fetch):
    page = Response(203, b"<html>Sign in</html>", {"Content-Type": "text/html"})
    host.intercept = lambda request, answer: answer() if logins(host)[-1] == f"acme:{SECRET}" else page
    address = repo.url.replace("://", "://acme@") + "#pdf"
    refused(Code.AUTH_FAILED, fetch, address)
    write_files(home.path, {".gitconfig": f'[credential]\nhelper = "!echo password={SECRET}; :"\n'})
    assert fetch(address).sha256 == PDF_DIGEST


@pytest.mark.parametrize("throttle", THROTTLES)
@pytest.mark.parametrize("applies_to", [is_fetch, bool], ids=["downloads", "everything"])
def test_a_throttled_request_is_made_again_with_a_login(github, ssh, fetch, monkeypatch, throttle, applies_to):
    ssh("exit 255")
    limit_anonymous(github, applies_to, THROTTLES[throttle])
    error = refused(Code.FETCH_FAILED, fetch, "team/skills:pdf", tries=2)
    assert "GH_TOKEN" in error.hint
    assert all(b"deepen 1\n" in request.body for request in filter(is_fetch, github.requests))
    monkeypatch.setenv("GH_TOKEN", SECRET)
    assert fetch("team/skills:pdf", tries=1).sha256 == PDF_DIGEST


def limit_anonymous(github, applies_to, throttle=lambda: Response(401)):
    def front(request, answer):
        return throttle() if applies_to(request) and not request.headers["Authorization"] else answer()

    github.intercept = front


def is_post(request):
    return request.method == "POST"


@pytest.mark.parametrize("applies_to", [is_fetch, is_post])
def test_a_401_to_the_post_alone_is_a_throttle(github, ssh, fetch, monkeypatch, applies_to):
    ssh("exit 255")
    limit_anonymous(github, applies_to)
    error = refused(Code.FETCH_FAILED, fetch, "team/skills:pdf", tries=1)
    assert "limiting anonymous downloads" in error.message
    assert "GH_TOKEN" in error.hint and "private" not in error.hint
    monkeypatch.setenv("GH_TOKEN", SECRET)
    assert fetch("team/skills:pdf", tries=1).sha256 == PDF_DIGEST


@pytest.mark.parametrize("throttle", [lambda: Response(401), *THROTTLES.values()], ids=["401", *THROTTLES])
@pytest.mark.parametrize("applies_to", [is_fetch, is_post])
def test_an_ssh_key_gets_past_a_throttle(github, ssh, fetch, throttle, applies_to):
    ssh(f"exec git upload-pack {github.folder}/team/skills")
    limit_anonymous(github, applies_to, throttle)
    fetched = fetch("team/skills:pdf", tries=1)
    assert (fetched.source_ref, fetched.sha256) == ("github:team/skills", PDF_DIGEST)


def test_a_stale_token_does_not_spoil_the_wait_for_a_throttle_to_pass(github, fetch, monkeypatch):
    def front(request, answer):
        if request.headers["Authorization"]:
            return Response(401)
        return Response(429) if len(github.requests) == 1 else answer()

    github.intercept = front
    monkeypatch.setenv("GH_TOKEN", "stale")
    assert fetch("team/skills:pdf").sha256 == PDF_DIGEST


def test_a_refusal_that_explains_itself_is_shown_as_text(home, github, fetch, monkeypatch):
    text = f"The team uses single sign-on.\n\x1b[2JAuthorize {SECRET} at https://github.com/orgs/team/sso".encode()
    forbidden = Response(403, text, {"Content-Type": "text/plain; charset=utf-8"})
    github.password = "other"
    github.intercept = lambda request, answer: forbidden if SECRET in str(logins(github)[-1]) else answer()
    monkeypatch.setenv("GH_TOKEN", SECRET)
    write_files(home.path, {".netrc": "machine github.com login reader password stale\n"})
    message = refused(Code.AUTH_FAILED, fetch, "team/skills").message
    assert message.endswith(r"single sign-on. \x1b[2JAuthorize *** at https://github.com/orgs/team/sso")


def test_a_public_fetch_looks_for_no_login(home, github, gh, ssh, fetch):
    calls = ssh("")
    write_files(home.path, {"bin/gh": Executable("#!/bin/sh\ntouch ~/calls\n")})
    write_files(home.path, {".gitconfig": "[credential]\nhelper = !touch ~/calls\n"})
    assert fetch("team/skills:pdf").sha256 == PDF_DIGEST
    assert (len(github.requests), calls.exists()) == (3, False)


def test_ghs_login_is_tried_after_a_stale_variable(github, gh, fetch, monkeypatch):
    github.password = SECRET
    monkeypatch.setenv("GH_TOKEN", "stale")
    assert fetch("team/skills:pdf").sha256 == PDF_DIGEST
    assert logins(github) == [None, "x-access-token:stale", f"x-access-token:{SECRET}"]
    refused(Code.AUTH_FAILED, fetch, "https://gitlab.com/team/skills")


def test_an_ssh_key_serves_with_no_prompt_and_the_pin_stays(github, ssh, fetch, monkeypatch):
    github.password = SECRET
    calls = ssh(f"exec git upload-pack {github.folder}/team/skills")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    fetched = fetch("team/skills:pdf")
    assert (fetched.source_ref, fetched.sha256) == ("github:team/skills", PDF_DIGEST)
    call = calls.read_text().splitlines()[0]
    assert call.startswith("never ")
    assert call.endswith("-o BatchMode=yes git@github.com git-upload-pack 'team/skills.git'")

    calls.unlink()
    refused(Code.AUTH_FAILED, fetch, "https://gitlab.com/team/skills")
    assert not calls.exists()


@pytest.mark.parametrize("script", ["exit 255", "exec sleep 600"])
def test_an_ssh_that_fails_or_hangs_leaves_the_first_error(github, ssh, fetch, script):
    github.password = SECRET
    ssh(script)
    error = refused(Code.AUTH_FAILED, fetch, "team/skills", connect_seconds=1)
    assert "401" in error.message
    assert "GH_TOKEN" in error.hint and "`gh auth login`" in error.hint


@pytest.mark.parametrize(
    ("variables", "owner", "user"),
    [
        ({"GH_ENTERPRISE_TOKEN": SECRET, "GH_HOST": "git.example.com"}, "git.example.com", "x-access-token"),
        ({"GITLAB_TOKEN": SECRET, "GITLAB_HOST": "https://Git.example.com/"}, "git.example.com", "oauth2"),
        (
            {"CI_JOB_TOKEN": SECRET, "CI_SERVER_HOST": "gitlab.com", "CI_SERVER_PORT": "443"},
            "gitlab.com",
            "gitlab-ci-token",
        ),
        (
            {"CI_JOB_TOKEN": SECRET, "CI_SERVER_HOST": "git.example.com", "CI_SERVER_PORT": "8443"},
            "git.example.com:8443",
            "gitlab-ci-token",
        ),
    ],
)
def test_a_companys_token_goes_to_the_host_that_is_named_beside_it(github, fetch, monkeypatch, variables, owner, user):
    github.password = SECRET
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    token_variable = next(iter(variables))
    for other in {"github.com", "gitlab.com", "git.example.com", "git.example.com:8443"} - {owner}:
        assert token_variable not in refused(Code.AUTH_FAILED, fetch, f"https://{other}/team/skills").hint
    assert logins(github) == [None]
    assert fetch(f"https://{owner}/team/skills#pdf").sha256 == PDF_DIGEST
    assert logins(github) == [None, f"{user}:{SECRET}"]


@pytest.mark.parametrize("login", ["variable", "gh", "helper"])
@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/team/skills/blob/main/catalog.json#pdf",
        "https://raw.githubusercontent.com/team/skills/main/pdf.zip",
        "https://github.com/team/skills/archive/main.zip",
        "https://api.github.com/repos/team/skills/zipball/main",
    ],
)
def test_a_private_file_on_github_gets_githubs_login(request, home, github, fetch, monkeypatch, login, address):
    github.files = {
        "/team/skills/main/catalog.json": json.dumps([{"name": "pdf", "url": "./pdf.zip"}]).encode(),
        "/team/skills/main/pdf.zip": zip_of(PDF),
        "/team/skills/archive/main.zip": zip_of(PDF),
        "/repos/team/skills/zipball/main": zip_of(PDF),
    }
    github.password = SECRET
    github.intercept = lambda request, answer: answer() if request.headers["Authorization"] else Response(404)
    assert "GH_TOKEN" in refused(Code.FETCH_FAILED, fetch, address).hint
    if login == "variable":
        monkeypatch.setenv("GH_TOKEN", SECRET)
    elif login == "gh":
        request.getfixturevalue("gh")
    else:
        write_files(home.path, {".gitconfig": f'[credential "https://github.com"]\n{helper(SECRET)}'})
    assert fetch(address).sha256 == PDF_DIGEST


@pytest.fixture
def releases(github):
    """GitHub with a private release, whose files are served only by way of its API. A third host holds the bytes."""
    assets = {"pdf.zip": zip_of(PDF), "catalog.json": json.dumps([{"name": "pdf", "url": "./pdf.zip"}]).encode()}
    listing = json.dumps({"assets": [{"name": name, "id": id} for id, name in enumerate(assets)]}).encode()

    def front(request, answer):
        if request.headers["Host"] == "git.example.com":
            return Response(400) if request.headers["Authorization"] else answer()
        if request.headers["Host"] != "api.github.com" or SECRET not in carried(request):
            return Response(404)
        place = request.path.removeprefix("/repos/team/skills/releases/")
        if place in ("latest", "tags/kit/v1"):
            return Response(body=listing)
        if place.startswith("assets/") and request.headers["Accept"] == "application/octet-stream":
            return Response(302, headers={"Location": f"https://git.example.com/{place}?jwt=signed"})
        return Response(404)

    github.files = {f"/assets/{id}": data for id, data in enumerate(assets.values())}
    github.intercept = front
    return github


@pytest.mark.parametrize("file", ["download/kit/v1/pdf.zip", "latest/download/pdf.zip", "latest/download/catalog.json"])
def test_a_private_releases_file_comes_through_githubs_api(releases, fetch, monkeypatch, file):
    address = f"https://github.com/team/skills/releases/{file}#pdf"
    assert "GH_TOKEN" in refused(Code.FETCH_FAILED, fetch, address).hint
    assert len(releases.requests) == 1
    assert fetch(address.replace("://", f"://{SECRET}@")).sha256 == PDF_DIGEST
    monkeypatch.setenv("GH_TOKEN", SECRET)
    fetched = fetch(address)
    assert fetched.source_ref == f"https://github.com/team/skills/releases/{file.replace('catalog.json', 'pdf.zip')}"
    assert fetch(fetched.pin).sha256 == PDF_DIGEST


def test_a_file_that_a_private_release_lacks_is_not_blamed_on_the_login(releases, fetch, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", SECRET)
    error = refused(Code.FETCH_FAILED, fetch, "https://github.com/team/skills/releases/latest/download/absent.zip")
    assert "no such file" in error.message
