import hashlib
import json

import pytest

from canarchy_skills import Code
from tests.providers.samples import PDF, SECRET, with_login
from tests.support import Response, digest, refused, skill_md, write_files

LARGE = {"model.bin": b"\0weights" * 500, "font.ttf": b"\0glyphs" * 500}
OIDS = {hashlib.sha256(data).hexdigest(): data for data in LARGE.values()}
DIGEST = digest(PDF | LARGE)


def pointer(data):
    oid = hashlib.sha256(data).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(data)}\n"


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit(PDF | {path: pointer(data) for path, data in LARGE.items()})
    return repo


@pytest.fixture
def storage(host, new_host):
    """Another origin, to which the host's batch API sends for the files."""
    storage = new_host()
    storage.files = {f"/{oid}": data for oid, data in OIDS.items()}

    def offer(oid):
        action = {"href": f"{storage.url}/{oid}?X-Amz-Signature={SECRET}", "header": {"X-Ticket": "granted"}}
        return {"actions": {"download": action}} if f"/{oid}" in storage.files else {"error": {"code": 404}}

    def batch(request, answer):
        usual = answer()
        if request.path != "/team/skills.git/info/lfs/objects/batch" or usual.status == 401:
            return usual
        objects = [item | offer(item["oid"]) for item in json.loads(request.body)["objects"]]
        return Response(body=json.dumps({"objects": objects}).encode())

    host.intercept = batch
    return storage


def test_pointers_become_their_files_after_one_batch(host, repo, storage, fetch):
    host.password = SECRET
    assert fetch(with_login(repo.url.removesuffix(".git"))).sha256 == DIGEST
    assert sum(request.path.endswith("/batch") for request in host.requests) == 1
    assert [(r.headers["X-Ticket"], r.headers["Authorization"]) for r in storage.requests] == [("granted", None)] * 2


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda data: data[::-1], Code.INTEGRITY_MISMATCH),
        (lambda data: data[:-1], Code.INTEGRITY_MISMATCH),
        (lambda data: data * 2, Code.FETCH_FAILED),
    ],
    ids=["altered", "cut", "longer"],
)
def test_a_file_must_match_its_pointer(repo, storage, fetch, change, code):
    storage.files = {path: change(data) for path, data in storage.files.items()}
    refused(code, fetch, repo.url)


def test_a_file_that_was_never_pushed_is_an_error(repo, storage, fetch):
    storage.files.popitem()
    assert "git lfs push" in refused(Code.FETCH_FAILED, fetch, repo.url).hint


@pytest.mark.parametrize(
    ("status", "code"),
    [(403, Code.AUTH_FAILED), *((status, Code.FETCH_FAILED) for status in (200, 422, 429, 509))],
)
def test_the_servers_reason_is_shown_as_text(host, repo, fetch, status, code):
    reason = {"message": f"The budget is spent.\n\x1b[2JAsk the owner, {SECRET}."}
    body = {"objects": [{"oid": oid, "error": {"code": 403, **reason}} for oid in OIDS]} if status == 200 else reason
    refusal = Response(status, json.dumps(body).encode(), {"Content-Type": "application/vnd.git-lfs+json"})
    host.intercept = lambda request, answer: refusal if request.path.endswith("/batch") else answer()
    error = refused(code, fetch, with_login(repo.url), tries=1)
    assert r"It says: The budget is spent. \x1b[2JAsk the owner, ***." in error.message
    assert "private" not in error.hint


def test_a_file_past_the_limit_is_not_downloaded(repo, storage, fetch):
    refused(Code.LIMIT_EXCEEDED, fetch, repo.url, file_bytes=1000)
    assert storage.requests == []


def test_over_ssh_the_host_says_where_the_files_are(host, repo, storage, sshd, fetch):
    grant = json.dumps({"href": f"{repo.url}/info/lfs", "header": {"X-Grant": "yes"}})
    script = f"case $SSH_ORIGINAL_COMMAND in git-lfs-authenticate*download) echo '{grant}';;\n"
    write_files(sshd.folder, {"shell": script + '*) eval "$SSH_ORIGINAL_COMMAND";; esac\n'})
    with (sshd.folder / "sshd_config").open("a") as config:
        config.write(f"ForceCommand sh {sshd.folder}/shell\n")
    assert fetch(f"{sshd.user}@skills.test:{repo.path}").sha256 == DIGEST
    assert [request.headers["X-Grant"] for request in host.requests] == ["yes"]


def test_a_repository_on_disk_has_its_own_files(repo, fetch):
    assert "git lfs fetch" in refused(Code.FETCH_FAILED, fetch, repo.path.as_uri()).hint
    write_files(repo.path, {f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": data for oid, data in OIDS.items()})
    assert fetch(repo.path.as_uri()).sha256 == DIGEST


def test_a_manifest_that_is_a_pointer_is_indexed(home, repo, storage):
    entry = PDF["SKILL.md"].replace("name: pdf", "name: large").encode()
    storage.files[f"/{hashlib.sha256(entry).hexdigest()}"] = entry
    repo.commit({"large/SKILL.md": pointer(entry)})
    assert [one["name"] for one in home.ok("search", "--provider", repo.url).data["results"]] == ["large", "pdf"]


def test_instructions_that_are_a_large_file_are_indexed(host, repo, storage, library):
    text = skill_md("large", body="Mind the zebra.").encode()
    storage.files[f"/{hashlib.sha256(text).hexdigest()}"] = text
    repo.commit({"large/SKILL.md": pointer(text), "small/SKILL.md": skill_md("small")})
    assert [result.name for result in library.search("zebra", provider=repo.url).results] == ["large"]
