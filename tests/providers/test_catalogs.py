import hashlib
import json

import pytest

from canarchy_skills import Code
from tests.providers.samples import PDF, PDF_DIGEST, SECRET, tar_of, with_login, zip_of
from tests.support import Response, digest, refused

ENTRY = {"name": "pdf", "description": "Fills in forms, même accentués.", "author": "Zoë", "standard": "Agent Skills"}
PLAIN = {"SKILL.md": PDF["SKILL.md"], "références/two words.md": "Forms."}


def publish(host, document, path="/catalog.json"):
    host.files[path] = json.dumps(document).encode()
    return host.url + path


def publish_site(host, type, name, data, **overrides):
    host.files[f"/.well-known/agent-skills/{name}"] = data
    entry = ENTRY | {"type": type, "url": name, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"} | overrides
    publish(host, {"$schema": "0.2.0", "skills": [entry]}, "/.well-known/agent-skills/index.json")


@pytest.mark.parametrize(
    "place",
    [
        {"url": "https://github.com/team/skills/tree/main/skills/pdf"},
        {"source_url": "https://github.com/team/skills"},
        {"repo": "team/skills", "path": "skills/pdf", "ref": "main"},
        {"repo": "https://github.com/team/skills.git", "path": "/skills/pdf/", "ref": None},
    ],
)
def test_a_fetch_follows_the_entry_and_pins_the_real_source(home, host, repo, new_library, place):
    home.instead_of("https://github.com/", f"{host.url}/")
    library = new_library()
    library.add_provider("shop", publish(host, {"skills": [ENTRY | place]}))
    [result] = library.search("forms", provider="shop").results
    assert (result.source_ref, result.publisher, result.pin) == ("shop:pdf", "Zoë", None)
    fetched = library.fetch("shop:pdf")
    assert fetched.pin == f"github:team/skills#skills/pdf@{repo.git('rev-parse', 'HEAD')}"
    assert fetched.sha256 == PDF_DIGEST


@pytest.mark.parametrize(
    "save",
    [
        lambda entries: json.dumps(entries),
        lambda entries: json.dumps({"version": 1, "skills": entries}, separators=(",", ":"), ensure_ascii=False),
        lambda entries: "\ufeff\r\n" + json.dumps({"skills": entries}, indent="\t").replace("\n", "\r\n"),
    ],
    ids=["bare list", "tight", "Windows"],
)
@pytest.mark.parametrize("place", ["path", "url"])
def test_a_catalog_reads_the_same_however_it_was_saved(home, host, new_library, save, place):
    (home.cwd / "a@b").mkdir()
    for name, data in {"c.json": save([ENTRY | {"url": " ./pdf.zip "}]).encode(), "pdf.zip": zip_of(PDF)}.items():
        host.files[f"/{name}"] = data
        (home.cwd / "a@b" / name).write_bytes(data)
    library = new_library()
    library.add_provider("shop", "./a@b/c.json" if place == "path" else f"{host.url}/c.json")
    assert library.search(provider="shop").results[0].metadata["description"] == ENTRY["description"]
    assert library.fetch("shop:pdf").sha256 == PDF_DIGEST


def test_an_entry_that_leads_nowhere_spoils_no_other(host, new_library, warnings):
    broken = [7, None, {}, {"name": "x"}, {"name": ["x"], "url": "a/b"}, {"name": "x", "url": 7}]
    refreshed = new_library().refresh(publish(host, [*broken, ENTRY | {"url": "team/skills"}]))
    assert (refreshed.skill_count, len(warnings)) == (1, len(broken))
    hint = refused(Code.NOT_FOUND, new_library().fetch, f"{refreshed.provider}#x").hint
    assert f"`skills cache refresh --provider {refreshed.provider} --cache-dir " in hint


@pytest.mark.parametrize(
    "data", [b"", b"<html>", b'{"skills": {}}', b"7", b"[" * 10**5, "[]".encode("utf-16")], ids=len
)
def test_what_is_no_catalog_is_an_error(host, fetch, data):
    host.files["/catalog.json"] = data
    refused(Code.FETCH_FAILED, fetch, f"{host.url}/catalog.json#pdf")


@pytest.mark.parametrize("address", ["{}", "file://{}", "~/pdf.zip", "pdf.zip", "git+file://{}"])
def test_a_remote_catalog_cannot_name_a_local_source(home, host, fetch, address):
    (home.cwd / "pdf.zip").write_bytes(zip_of(PDF))
    refused(Code.UNSAFE, fetch, publish(host, [ENTRY | {"url": address.format(home.cwd / "pdf.zip")}]) + "#pdf")


def test_only_the_default_catalog_has_a_bundled_stand_in(web, new_library, warnings):
    assert "pdf" in [result.name for result in new_library().search(provider="pygpt").results]
    assert "bundled" in warnings.pop()
    refused(Code.FETCH_FAILED, new_library().search, provider="https://github.com/team/addons/skills.json")

    publish(web, [ENTRY | {"name": "live", "url": "team/skills"}], "/szczyglis-dev/py-gpt-addons/HEAD/skills.json")
    for provider in ("pygpt", "https://github.com/szczyglis-dev/py-gpt-addons/skills.json"):
        assert [result.name for result in new_library().search(provider=provider).results] == ["live"]
    assert warnings == []


def test_a_catalogs_login_serves_its_own_origin_alone(host, new_host, fetch):
    other, host.password = new_host(), SECRET
    host.files["/pdf.zip"] = other.files["/pdf.zip"] = zip_of(PDF)
    for url in ("./pdf.zip", f"{other.url}/pdf.zip"):
        assert fetch(with_login(publish(host, [ENTRY | {"url": url}])) + "#pdf").sha256 == PDF_DIGEST
    assert [request.headers["Authorization"] for request in other.requests] == [None]


@pytest.mark.parametrize("folder", ["agent-skills", "skills"])
@pytest.mark.parametrize("unknown", [Response(404), Response(200, b"<html>Welcome")], ids=["404", "page"])
def test_a_version_1_site_serves_its_files_one_by_one(host, fetch, folder, unknown):
    host.intercept = lambda request, answer: found if (found := answer()).status == 200 else unknown
    publish(host, {"skills": [ENTRY | {"files": list(PLAIN)}]}, f"/.well-known/{folder}/index.json")
    host.files |= {f"/.well-known/{folder}/pdf/{path}": text.encode() for path, text in PLAIN.items()}
    for address in (host.url, f"{host.url}/?from=docs", f"{host.url}/.well-known/{folder}/"):
        fetched = fetch(f"{address}#pdf")
        assert fetched.pin == f"{host.url}/.well-known/{folder}/pdf#.@sha256:{digest(PLAIN)}"
    assert fetch(fetched.pin).sha256 == digest(PLAIN)


@pytest.mark.parametrize("path", ["../other/SKILL.md", "/SKILL.md", ".git/config", "SKILL.md/x"])
def test_a_version_1_site_cannot_name_an_unsafe_path(host, fetch, path):
    publish(host, {"skills": [ENTRY | {"files": ["SKILL.md", path]}]}, "/.well-known/skills/index.json")
    host.files |= {f"/.well-known/skills/pdf/{name}": PDF["SKILL.md"].encode() for name in ("SKILL.md", path)}
    refused(Code.UNSAFE, fetch, f"{host.url}#pdf")


@pytest.mark.parametrize(
    ("type", "name", "data", "expected"),
    [
        ("skill-md", "pdf/SKILL.md", PDF["SKILL.md"].encode(), digest({"SKILL.md": PDF["SKILL.md"]})),
        ("archive", "pdf.tar.gz", tar_of(PDF, "gz"), PDF_DIGEST),
        ("archive", "download", zip_of(PDF), PDF_DIGEST),
    ],
    ids=["file", "tar", "zip"],
)
def test_a_version_2_site_has_its_digests_checked(host, fetch, type, name, data, expected):
    publish_site(host, type, name, data)
    fetched = fetch(f"{host.url}#pdf")
    assert fetched.sha256 == fetch(fetched.pin).sha256 == expected
    publish_site(host, type, name, data, digest=f"sha256:{'0' * 64}")
    refused(Code.INTEGRITY_MISMATCH, fetch, f"{host.url}#pdf")
    publish_site(host, type, name, data, digest=None)
    refused(Code.NOT_FOUND, fetch, f"{host.url}#pdf")


def test_a_catalogs_size_is_a_limit_like_the_others(home, host, repo, fetch):
    host.files["/all.json"] = data = json.dumps([{"name": "pdf", "url": repo.url}]).encode()
    (home.cwd / "all.json").write_bytes(data)
    for ref in (f"{host.url}/all.json#pdf", "./all.json#pdf"):
        assert refused(Code.LIMIT_EXCEEDED, fetch, ref, catalog_bytes=len(data) - 1).detail["limit"] == "catalog_bytes"
        assert fetch(ref, catalog_bytes=len(data)).name == "pdf"


@pytest.mark.parametrize("schema", [{}, {"$schema": "https://agentskills.io/schemas/v0.2.0/index.json"}])
def test_an_index_as_sites_write_it(host, fetch, schema):
    data = PDF["SKILL.md"].encode()
    entry = {"name": "pdf", "type": "task", "url": "/pdf/SKILL.md", "sha256": hashlib.sha256(data).hexdigest()}
    host.files["/.well-known/agent-skills/index.json"] = json.dumps({**schema, "skills": [entry]}).encode()
    host.files["/pdf/SKILL.md"] = data
    assert fetch(host.url).read("SKILL.md") == data
    if schema:
        host.files["/pdf/SKILL.md"] = data + b"More."
        refused(Code.INTEGRITY_MISMATCH, fetch, host.url)
