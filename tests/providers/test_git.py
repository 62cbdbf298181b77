import os
import re

import pytest

from canarchy_skills import Code
from canarchy_skills.model.source import Source
from tests.providers.samples import PDF, PDF_DIGEST, commit_skill_with, git_answer, is_fetch, make_blob, under
from tests.support import Link, Response, digest, refused, skill_md

HOSTS = {
    "modern": {},
    "no filters": {"filters": False},
    "version 0": {"protocol": 0},
    "version 0, no filters": {"protocol": 0, "filters": False},
    "tips only": {"tips_only": True},
    "oldest": {"protocol": 0, "filters": False, "tips_only": True},
}
CHANGE = {"skills/pdf/SKILL.md": skill_md("pdf", "Changed.")}


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("kind", HOSTS)
def test_an_old_pin_gives_the_same_bytes_and_then_needs_no_request(new_host, new_library, kind, object_format):
    host = new_host(**HOSTS[kind])
    repo = host.repository(object_format=object_format)
    commit = repo.commit(under("skills/pdf"))
    first = new_library().fetch(f"{repo.url}#pdf")
    assert (first.pin, first.sha256) == (f"{repo.url}#skills/pdf@{commit}", PDF_DIGEST)
    repo.commit(CHANGE)

    library = new_library()
    assert library.fetch(first.pin).sha256 == PDF_DIGEST
    host.requests.clear()
    assert library.fetch(first.pin).is_cached
    assert host.requests == []
    assert library.fetch(f"{repo.url}#pdf").sha256 == repo.digest("skills/pdf") != PDF_DIGEST


@pytest.mark.parametrize("kind", ["modern", "version 0", "oldest", "file"])
def test_each_kind_of_revision_names_its_commit(new_host, fetch, kind):
    repo = new_host(**HOSTS.get(kind, {})).repository()
    url = repo.path.as_uri() if kind == "file" else repo.url
    old, light, annotated, branch, tip = (repo.commit(under("pdf") | {"n": str(n)}) for n in range(5))
    repo.tag("light", light)
    repo.tag("v1.0", annotated, annotated=True)
    repo.tag("nested", "v1.0", annotated=True)
    repo.branch("feature/x", branch)
    meanings = {
        "HEAD": tip,
        "main": tip,
        "light": light,
        "v1.0": annotated,
        "nested": annotated,
        "refs/tags/v1.0": annotated,
        "feature/x": branch,
        old: old,
        old.upper(): old,
        old[:7]: old,
        repo.git("rev-parse", "v1.0"): annotated,
    }
    assert {rev: fetch(f"{url}#pdf@{rev}").revision for rev in meanings} == meanings
    for rev in ("feature", "abcdef1", "1" * 40, "1" * 64, repo.git("rev-parse", "HEAD^{tree}")):
        refused(Code.REVISION_NOT_FOUND, fetch, f"{url}#pdf@{rev}")
    assert "#pdf@main?" in refused(Code.REVISION_NOT_FOUND, fetch, f"{url}#pdf@mian").hint


def test_a_word_that_names_two_commits_is_ambiguous(repo, fetch):
    old, new = repo.git("rev-parse", "HEAD"), repo.commit(CHANGE)
    for name in ("both", "same", old[:5], old):
        repo.branch(name, new)
    repo.tag("both", old)
    repo.tag("same", new, annotated=True)
    url = f"{repo.url}#skills/pdf"

    assert refused(Code.AMBIGUOUS, fetch, f"{url}@both").detail["choices"] == [
        f"{url}@refs/heads/both",
        f"{url}@refs/tags/both",
    ]
    assert refused(Code.AMBIGUOUS, fetch, f"{url}@{old[:5]}").detail["choices"] == [
        f"{url}@refs/heads/{old[:5]}",
        f"{url}@{old}",
    ]
    assert [fetch(f"{url}@{rev}").revision for rev in ("refs/tags/both", "same", old)] == [old, new, old]


@pytest.mark.parametrize("protocol", [0, 2])
def test_an_empty_repository_says_so(new_host, fetch, protocol):
    assert "no commits" in refused(Code.REVISION_NOT_FOUND, fetch, new_host(protocol=protocol).repository().url).message


def test_one_skill_takes_three_small_requests_on_one_connection(host, repo, fetch):
    repo.commit({"skills/other/large.bin": os.urandom(300_000)})
    pin = fetch(f"{repo.url}#skills/pdf").pin

    assert [request.new_connection for request in host.requests] == [True, False, False]
    assert sum(request.sent for request in host.requests) < 5_000
    bodies = b"".join(request.body for request in host.requests)
    assert b"have " not in bodies
    assert re.findall(rb"filter (\S+)", bodies) == [b"blob:none"]
    host.requests.clear()
    fetch(pin)
    assert len(host.requests) == 2


def test_many_skills_share_their_requests_and_a_long_one_is_compressed(host, repo, new_library):
    names = [f"s{number}" for number in range(40)]
    repo.commit({f"{name}/SKILL.md": skill_md(name) for name in names})
    fetched = new_library().fetch_many([f"{repo.url}#{name}" for name in names])

    assert [skill.name for skill in fetched] == names
    assert len(host.requests) == 3
    assert host.requests[-1].received < len(host.requests[-1].body)


def test_a_short_id_reads_the_history_without_trees_or_with_the_next_best_filter(host, repo, fetch):
    commit = repo.git("rev-parse", "HEAD")
    for allowed in ("true", "false"):
        repo.git("config", "uploadpackfilter.tree.allow", allowed)
        host.requests.clear()
        assert fetch(f"{repo.url}#skills/pdf@{commit[:8]}").sha256 == PDF_DIGEST
        assert re.findall(rb"filter (\S+)", b"".join(request.body for request in host.requests)) == [
            b"tree:0",
            b"blob:none",
        ]


def test_a_host_that_refuses_every_filter_still_serves(repo, fetch):
    repo.git("config", "uploadpackfilter.allow", "false")
    assert fetch(f"{repo.url}#skills/pdf").sha256 == PDF_DIGEST


def test_a_host_that_hangs_up_on_an_id_is_read_from_its_tips(host, repo, fetch):
    old, tip = repo.git("rev-parse", "HEAD"), repo.commit(CHANGE)
    host.intercept = lambda request, answer: (
        Response() if is_fetch(request) and tip.encode() not in request.body else answer()
    )
    assert fetch(f"{repo.url}#skills/pdf@{old}").sha256 == PDF_DIGEST


def test_a_link_follows_its_target_though_the_folder_is_unchanged(repo, new_library):
    library = new_library()
    for text in ("one", "two"):
        repo.commit({"shared/notes.md": text, "skills/pdf/notes.md": Link("../../shared/notes.md")})
        assert library.fetch(f"{repo.url}#skills/pdf").sha256 == digest(PDF | {"notes.md": text})


@pytest.mark.parametrize("name", ["..", ".git", ".GIT", "a/../../b", "/etc", "a\\b", "a\nb"])
def test_a_tree_entry_that_could_escape_is_refused(host, fetch, name):
    repo = host.repository()
    commit_skill_with(repo, ("100644", name, make_blob(repo, "x")))
    refused(Code.UNSAFE, fetch, repo.url)


def test_a_missing_repository_may_be_a_private_one(host, fetch):
    hint = refused(Code.FETCH_FAILED, fetch, f"{host.url}/team/absent.git").hint
    assert "private" in hint
    assert "address" in hint


def test_the_hosts_own_refusal_is_shown(host, repo, fetch):
    host.intercept = lambda request, answer: git_answer(b"ERR down for repairs") if request.body else answer()
    assert "down for repairs" in refused(Code.FETCH_FAILED, fetch, repo.url).message


def test_no_git_program_is_needed(home, repo, tmp_path):
    for source in (repo.url, repo.path.as_uri(), repo.path):
        assert home.ok("fetch", f"{source}#pdf@main", env={"PATH": tmp_path}).data["sha256"] == PDF_DIGEST


@pytest.mark.parametrize("packed", [False, True])
def test_a_repository_on_disk_is_read_at_its_commit(host, fetch, packed):
    repo = host.repository("two words", object_format="sha256" if packed else "sha1")
    commit = repo.commit(under("pdf") | under("large") | {"large/data": "x" * 2000})
    if packed:
        repo.git("gc")
    (repo.path / "pdf/uncommitted").touch()
    repo.git("clone", "--bare", ".", "../bare.git")

    for ref in (f"{repo.path.as_uri()}#pdf", f"{repo.path}#pdf@main", f"{host.folder}/bare.git#pdf"):
        fetched = fetch(ref, file_bytes=1000)
        assert (fetched.revision, fetched.sha256, fetch(fetched.pin).sha256) == (commit, PDF_DIGEST, PDF_DIGEST)
    refused(Code.LIMIT_EXCEEDED, fetch, f"{repo.path}#large@main", file_bytes=1000)
    refused(Code.FETCH_FAILED, fetch, f"{host.folder.as_uri()}/absent")


@pytest.mark.parametrize("filters", ["true", "false"])
def test_git_daemon_serves_over_one_connection(host, repo, inetd, fetch, filters):
    daemon = inetd("git", "daemon", "--inetd", "--export-all", "--log-destination=none", f"--base-path={host.folder}")
    repo.git("config", "uploadpack.allowFilter", filters)
    url = f"git://127.0.0.1:{daemon.port}/team/skills"
    first = fetch(f"{url}#skills/pdf")
    assert (first.source_ref, first.sha256, daemon.connections) == (url, PDF_DIGEST, 1)
    repo.commit(CHANGE)
    assert fetch(first.pin).sha256 == PDF_DIGEST
    refused(Code.REVISION_NOT_FOUND, fetch, f"{url}#pdf@{'1' * 40}")
    refused(Code.FETCH_FAILED, fetch, f"{url}-absent")


@pytest.mark.parametrize("protocol", [0, 2])
def test_ssh_serves_both_forms_of_address(repo, sshd, fetch, protocol):
    if protocol == 2:
        with (sshd.folder / "sshd_config").open("a") as config:
            config.write("AcceptEnv GIT_PROTOCOL\n")
    repo.git("config", "uploadpack.allowFilter", "true")
    url, scp = f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{repo.path}", f"{sshd.user}@skills.test:{repo.path}"
    first = fetch(f"{url}#skills/pdf")
    assert (first.source_ref, first.sha256, sshd.connections) == (url, PDF_DIGEST, 1)
    repo.commit(CHANGE)
    old = fetch(f"{scp}#skills/pdf@{first.revision}")
    assert (old.source_ref, old.sha256) == (scp, PDF_DIGEST)
    assert "git repository" in refused(Code.FETCH_FAILED, fetch, f"{scp}-it's-absent").message


@pytest.mark.parametrize("emptied", ["user.pub", "known_hosts"])
def test_ssh_without_a_known_key_is_a_refusal_and_no_prompt(repo, sshd, fetch, emptied):
    (sshd.folder / emptied).write_text("")
    refused(Code.AUTH_FAILED, fetch, f"{sshd.user}@skills.test:{repo.path}")


def test_a_silent_ssh_times_out_unless_a_person_may_be_typing(repo, fetch, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", f"sh -c 'sleep 0.5; exec git upload-pack {repo.path}'")
    assert "next to nothing" in refused(Code.FETCH_FAILED, fetch, "git@skills.test:x#pdf", silence_seconds=0.1).message
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setenv("GIT_SSH_COMMAND", f"sh -c 'sleep 1.2; exec git upload-pack {repo.path}'")
    assert fetch("git@skills.test:x#skills/pdf", silence_seconds=1).sha256 == PDF_DIGEST


@pytest.mark.parametrize("ref", ["team/skills", "git@github.com:team/skills.git", "https://example.com/team/skills"])
@pytest.mark.parametrize("mirror", ["url", "path", "file"])
def test_a_mirror_serves_and_the_pin_keeps_the_original_address(home, host, repo, fetch, ref, mirror):
    target = {"url": host.url, "path": host.folder, "file": host.folder.as_uri()}[mirror]
    (host.folder / "team/skills.git").symlink_to("skills")
    for base in ("https://github.com/", "git@github.com:", "https://example.com/"):
        home.instead_of(base, f"{target}/")
    fetched = fetch(f"{ref}#skills/pdf")
    assert (fetched.source_ref.removeprefix("github:"), fetched.sha256) == (ref, PDF_DIGEST)


def test_a_mirror_may_be_set_by_variables(host, repo, fetch, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{host.url}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    assert fetch("team/skills:pdf").sha256 == PDF_DIGEST


@pytest.mark.parametrize("mirror", ["ext::sh -c true ", "s3://bucket/", "relative/"])
def test_a_mirror_that_we_cannot_read_is_not_taken_for_ssh(home, fetch, mirror):
    home.instead_of("https://github.com/", mirror)
    refused(Code.CONFIG_INVALID, fetch, "team/skills")


def test_a_repository_that_moved_is_asked_at_its_new_address(new_host, host, repo, fetch):
    old = new_host()
    old.intercept = lambda request, answer: Response(301, headers={"Location": host.url + request.path})
    fetched = fetch(f"{old.url}/team/skills.git#skills/pdf")
    assert (fetched.source_ref, fetched.sha256, len(old.requests)) == (f"{old.url}/team/skills.git", PDF_DIGEST, 2)


def test_a_commit_that_no_ref_reaches_is_told_apart(repo, new_library):
    old, tip = repo.git("rev-parse", "HEAD"), repo.commit(CHANGE)
    stray = repo.git("commit-tree", "-m", "From a fork", "HEAD^{tree}")
    repo.git("update-ref", "refs/pull/1/head", stray)
    with new_library().session() as session:
        provider = session.open(Source("git", repo.url)).backend
        assert [provider.reaches(commit) for commit in (old, tip, stray)] == [True, True, False]


def test_offline_no_host_is_asked(host, repo, new_library):
    library = new_library()
    library.settings = library.settings._replace(offline=True)
    refused(Code.CACHE_MISS, library.fetch, f"{repo.url}#pdf")
    assert host.requests == []
