"""The first command goes out before the host has said what it can do. Hosts that differ are served all the same."""

import pytest

from canarchy_skills import Code
from tests.providers.samples import PDF_DIGEST, under
from tests.support import Response, refused

GIT_ANSWER = {"Content-Type": "application/x-git-upload-pack-result"}
MISUNDERSTANDINGS = {
    "400": Response(400),
    "403": Response(403),
    "404": Response(404),
    "405": Response(405),
    "500": Response(500),
    "401 with no login to give": Response(401),
    "a redirect to a page": Response(302, headers={"Location": "/sign-in"}),
    "a page": Response(200, b"<html>Hello</html>", {"Content-Type": "text/html"}),
    "nothing": Response(200, b"", GIT_ANSWER),
    "an empty list": Response(200, b"0000", GIT_ANSWER),
    "an error": Response(200, b"000cERR what", GIT_ANSWER),
}


def methods(host):
    return [request.method for request in host.requests]


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("misunderstanding", MISUNDERSTANDINGS)
def test_a_host_that_wants_the_handshake_first_costs_one_request_and_no_try(
    host, repo, fetch, misunderstanding, is_pinned
):
    host.intercept = lambda request, answer: answer() if "GET" in methods(host) else MISUNDERSTANDINGS[misunderstanding]
    revision = f"@{repo.git('rev-parse', 'HEAD')}" if is_pinned else ""
    assert fetch(f"{repo.url}#skills/pdf{revision}", tries=1).sha256 == PDF_DIGEST
    assert methods(host) == ["POST", "GET", *["POST"] * (2 if is_pinned else 3)]


def test_a_pin_with_a_longer_id_starts_with_the_handshake(host, fetch):
    repo = host.repository("team/new", object_format="sha256")
    repo.commit(under("pdf"))
    assert fetch(f"{repo.url}#pdf@{repo.git('rev-parse', 'HEAD')}").sha256 == PDF_DIGEST
    assert methods(host) == ["GET", "POST", "POST"]


def test_a_login_needs_no_handshake(home, host, repo, fetch):
    host.password = "secret"
    (home.path / ".netrc").write_text("machine 127.0.0.1 login reader password secret\n")
    assert fetch(f"{repo.url}#skills/pdf").sha256 == PDF_DIGEST
    assert methods(host) == ["POST"] * 4


@pytest.mark.parametrize("status", [429, 503])
def test_a_host_that_asks_for_a_long_wait_gets_no_other_request(host, repo, fetch, status):
    host.intercept = lambda request, answer: Response(status, headers={"Retry-After": "3600"})
    assert "3600 s" in refused(Code.FETCH_FAILED, fetch, f"{repo.url}#skills/pdf").message
    assert methods(host) == ["POST"]
