"""Crossing an air gap."""

import hashlib
import io
import json
import zipfile
from datetime import timedelta

import pytest

from canarchy_skills import Library, Settings
from tests.library.samples import moved, skills
from tests.support import Executable, Link, canarchy_manifest, digest, read_files, refused, skill_md, write_files
from tests.support.plugins import MARKETPLACE, marketplace, plugin_files

PDF = {"SKILL.md": skill_md("pdf"), "run.sh": Executable("echo 1\n")}


@pytest.fixture
def far(tmp_path):
    """A library on a machine with no network, no settings and an empty cache."""
    settings = Settings.load(cache_dir=tmp_path / "cache", offline=True)
    return Library(settings._replace(config_file=tmp_path / "config.toml"))


@pytest.fixture
def team(library, repo):
    odd = {"link": Link("skills"), "broken/SKILL.md": "Text.", **skills("sample", under="tests")}
    odd |= {"own/own.skill.yaml": canarchy_manifest("own", "own"), "own/SKILL.md": "# Steps\n"}
    repo.commit({**moved(PDF, "skills/pdf"), **skills("docx"), "skills/docx/more": "1", **odd})
    library.add_provider("team", repo.url)
    return repo


def test_a_provider_and_a_lock_cross_to_an_empty_home_with_no_network(home, new_home, host, team):
    other = host.repository("other")
    other.commit(skills("xlsx"))
    home.ok("add", f"{other.url}#xlsx", "starter:skill-author")
    exported = home.ok("cache", "export", "team.zip", "--provider", "team", "--locked").data
    assert exported["sha256"] == hashlib.sha256((home.cwd / "team.zip").read_bytes()).hexdigest()
    host.requests.clear()

    far = new_home()
    write_files(far.cwd, {name: (home.cwd / name).read_bytes() for name in ("skills.toml", "skills.lock")})
    far.ok("cache", "import", exported["path"], "--sha256", exported["sha256"])
    assert far.ok("search", "docx").data["results"][0]["source_ref"] == "team:docx"
    assert far.ok("fetch", "team:pdf").data["sha256"] == digest(PDF)
    far.ok("sync", "--locked")
    assert digest(read_files(far.cwd / ".agents")) == digest(read_files(home.cwd / ".agents"))
    assert host.requests == []


@pytest.mark.parametrize(
    "ref",
    [
        *("team:pdf", "pdf", "{url}#pdf", "{url}#skills/pdf@main", "{url}#tests/sample", "{path}#pdf@main"),
        *("{host}/pdf.zip", "{host}/all.json#pdf", "starter:skill-author"),
    ],
)
def test_a_reference_that_was_exported_works_as_it_was_typed(library, far, host, team, ref):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("pdf/SKILL.md", skill_md("pdf"))
    host.files["/pdf.zip"] = archive.getvalue()
    host.files["/all.json"] = json.dumps([{"name": "pdf", "description": "Reads.", "url": team.url}]).encode()
    ref = ref.format(url=team.url, path=team.path, host=host.url)
    [pin] = library.export_cache("one.zip", [ref]).skills
    assert far.import_cache("one.zip").skills == [pin]
    assert far.fetch(ref).pin == far.fetch(pin).pin == pin


def test_a_pin_brings_no_other_skill(library, far, team):
    library.export_cache("one.zip", [pin := library.fetch("pdf").pin])
    assert far.import_cache("one.zip").providers == []
    refused("SKILL_CACHE_MISS", far.fetch, pin.replace("pdf", "docx"))


def test_a_whole_catalog_brings_its_entries(library, far, host, team, warnings):
    entries = [{"name": name, "description": "Reads.", "url": f"{team.url}#skills/{name}"} for name in ("pdf", "gone")]
    host.files["/all.json"] = json.dumps(entries).encode()
    library.add_provider("shop", f"{host.url}/all.json")
    library.export_cache("shop.zip", providers=["shop"])
    assert warnings[-1].startswith("shop:gone is not exported")
    far.import_cache("shop.zip")
    assert far.fetch("shop:pdf").sha256 == digest(PDF)


def test_with_nothing_named_every_cached_skill_crosses_and_the_bytes_repeat(library, far, home, team):
    write_files(home.cwd, {**moved(PDF, "mine/pdf"), "mine/pdf/data": Link("../data"), "mine/data": "1"})
    pins = sorted(library.fetch(ref).pin for ref in ("team:docx", "./mine#pdf"))
    write_files(home.cwd, {"mine": None})
    assert library.export_cache("all.zip").sha256 == library.export_cache("all.zip").sha256
    assert sorted(far.import_cache("all.zip").skills) == pins
    assert [far.fetch(pin).sha256 for pin in pins] == [library.fetch(pin).sha256 for pin in pins]


def in_objects(old, new):
    def alter(members):
        [name] = [name for name in members if name != "export.json" and old in members[name]]
        members[name] = members[name].replace(old, new) if new else None

    return alter


def in_manifest(change):
    def alter(members):
        change(manifest := json.loads(members["export.json"]))
        members["export.json"] = json.dumps(manifest)

    return alter


ALTERATIONS = {
    "a pinned file": in_objects(b"echo 1", b"echo 2"),
    "a provider's file": in_objects(b"name: docx", b"name: docz"),
    "a tree": in_objects(b"100755 run.sh", b"100644 run.sh"),
    "a commit": in_objects(b"Change files", b"Change piles"),
    "a missing object": in_objects(b"echo 1", None),
    "a digest": in_manifest(lambda m: m["pins"][0].update(sha256="0" * 64)),
    "a pin's commit": in_manifest(lambda m: m["pins"][0].update(pin=m["pins"][0]["pin"][:-40] + "0" * 40)),
    "a pin's folder": in_manifest(lambda m: m["pins"][0].update(pin=m["pins"][0]["pin"].replace("pdf", "docx"))),
    "a provider's commit": in_manifest(lambda m: m["shelves"][0].update(version="0" * 40)),
    "a provider's name": in_manifest(lambda m: m["shelves"][0].update(provider="../x")),
    "a branch": in_manifest(lambda m: m["seen"].update({"github:a/b HEAD ": ["0" * 40]})),
    "its shape": in_manifest(lambda m: m.update(pins=[None])),
    "no manifest": lambda members: members.update({"export.json": None}),
}


def altered(path, alter):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    alter(members)
    with zipfile.ZipFile("altered.zip", "w") as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)
    return "altered.zip"


@pytest.mark.parametrize("what", ALTERATIONS)
def test_an_altered_export_is_refused_by_a_cold_cache_and_a_warm_one(library, far, team, what):
    library.export_cache("team.zip", ["team:pdf"], providers=["team"])
    for importer in (far, library):
        before = read_files(importer.settings.cache_dir / "v1")
        refused("SKILL_INTEGRITY_MISMATCH", importer.import_cache, altered("team.zip", ALTERATIONS[what]))
        after = read_files(importer.settings.cache_dir / "v1")
        assert {path for path in after if after[path] != before.get(path)} <= {"lock", "CACHEDIR.TAG", ".gitignore"}
    assert not far.settings.config_file.exists()


def test_a_file_that_is_not_this_export_is_refused(library, far, home, team):
    library.export_cache("team.zip", providers=["team"])
    write_files(home.cwd, {"cut.zip": (home.cwd / "team.zip").read_bytes()[:-100], "empty.zip": ""})
    for name in ("cut.zip", "empty.zip"):
        refused("SKILL_INTEGRITY_MISMATCH", far.import_cache, name)
    refused("SKILL_INTEGRITY_MISMATCH", far.import_cache, "team.zip", sha256="0" * 64)
    refused("SKILL_NOT_FOUND", far.import_cache, "missing.zip")
    newer = altered("team.zip", in_manifest(lambda manifest: manifest.update(version=2)))
    refused("SKILL_SCHEMA_UNSUPPORTED", far.import_cache, newer)


def test_neither_end_replaces_something_else(library, far, home, team):
    write_files(home.cwd, {"notes.txt": "Mine.", **moved(PDF, "mine")})
    refused("SKILL_CONFLICT", library.export_cache, "notes.txt")
    library.export_cache("team.zip", providers=["team"])
    far.add_provider("team", "./mine")
    refused("SKILL_CONFLICT", far.import_cache, "team.zip")
    assert far.list_cache().skills == []


@pytest.mark.parametrize("name", ["anthropic", "team"])
def test_an_import_points_no_preset_or_disabled_provider_elsewhere(library, team, name):
    library.export_cache("team.zip", providers=["team"])
    library.settings.config_file.write_text(config := '[providers.team]\nsource = "a/b"\nenabled = false\n')
    renamed = altered("team.zip", in_manifest(lambda manifest: manifest["shelves"][0].update(provider=name)))
    refused("SKILL_CONFLICT", Library().import_cache, renamed)
    assert library.settings.config_file.read_text() == config


def test_an_import_leaves_a_provider_disabled(library, team):
    library.export_cache("team.zip", providers=["team"])
    library.settings.config_file.write_text(f'[providers.team]\nsource = "{team.url}"\nenabled = false\n')
    Library().import_cache("team.zip")
    assert not Settings.load().providers["team"].active


def test_an_imported_providers_skills_are_counted_and_spared(library, far, team):
    assert library.export_cache("team.zip", providers=["team"]).provider_skill_count == 3
    assert far.import_cache("team.zip").provider_skill_count == 3
    fetched = far.fetch("team:pdf")
    assert (far.prune_cache(timedelta(0)).removed, fetched.path.is_dir()) == ([], True)


def test_an_index_that_depends_on_a_declared_hash_crosses(library, far, team):
    stale = canarchy_manifest("own", "own", provenance={"sha256": "a" * 64}, entry={"path": "own/steps.md"})
    team.commit({"own/own.skill.yaml": stale, "own/steps.md": "Steps."})
    library.refresh()
    library.export_cache("one.zip", ["team:pdf"])
    far.import_cache("one.zip")
    assert [one.name for one in far.search(provider="team").results] == ["docx", "pdf"]


@pytest.mark.parametrize("listing", [None, marketplace()])
def test_an_export_of_the_whole_cache_leaves_out_a_plugin_that_its_folder_has_lost(
    library, far, home, warnings, listing
):
    write_files(home.cwd, {MARKETPLACE: marketplace({"name": "kit", "source": "./kit"}), **plugin_files("kit", "kit")})
    lost = library.fetch(".", plugin="kit").pin
    kept = library.fetch("starter:skill-author").pin
    write_files(home.cwd, {MARKETPLACE: listing})

    refused("SKILL_NOT_FOUND", library.export_cache, "all.zip", [lost, kept])
    assert library.export_cache("all.zip").skills == [kept]
    [warning] = warnings
    assert warning.startswith(f"{lost} is not exported")
    assert far.import_cache("all.zip").skills == [kept]


def test_an_export_of_the_whole_cache_leaves_out_what_cannot_be_downloaded(library, team, cache, offline, warnings):
    lost = library.fetch("team:pdf").pin
    (cache / "objects.db").unlink()
    kept = library.fetch("team:docx").pin
    warnings.clear()
    assert offline().export_cache("all.zip").skills == [kept]
    [warning] = warnings
    assert warning.startswith(f"{lost} is not exported")
