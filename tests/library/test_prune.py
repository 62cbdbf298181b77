import os
import time
from datetime import timedelta

import pytest

from canarchy_skills import Library, Project, Settings
from canarchy_skills.disk.locks import locked
from tests.library.samples import skills
from tests.support import read_files, refused, write_files


def age(cache, days):
    for path in cache.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.fixture
def fetched(library, repo):
    repo.commit({**skills("old", "used", "locked"), "skills/old/data": os.urandom(200_000)})
    return {name: library.fetch(f"{repo.url}#skills/{name}") for name in ("old", "used", "locked")}


def test_prune_spares_what_was_used_lately_and_what_a_lock_names(fetched, library, offline, home, cache):
    Project(library=library).add([fetched["locked"].pin])
    age(cache, 31)
    library.fetch(fetched["used"].pin)

    pruned = library.prune_cache()
    assert (pruned.removed, pruned.kept) == ([fetched["old"].pin], 2)
    assert pruned.freed_bytes > 390_000  # The skill's folder, and its objects.
    assert [one.path.exists() for one in fetched.values()] == [False, True, True]
    refused("SKILL_CACHE_MISS", offline().fetch, fetched["old"].pin)
    (home.cwd / "skills.lock").unlink()
    assert library.prune_cache().removed == [fetched["locked"].pin]


def test_a_local_source_that_became_a_repository_stops_no_prune_and_no_copy(library, home):
    source = write_files(home.cwd / "source", skills("pdf"))
    library.fetch("./source#pdf", to="copy")
    write_files(source, {"HEAD": "", "objects/x": "", "refs/x": ""})
    assert library.prune_cache().kept == 1
    refused("SKILL_CONFLICT", library.fetch, "starter:skill-author", to="copy")


def test_a_folder_stays_while_any_pin_needs_it(fetched, library, repo, cache):
    age(cache, 31)
    repo.commit({"README.md": ""})
    newer = library.fetch(f"{repo.url}#skills/old")
    assert fetched["old"].pin in library.prune_cache().removed
    assert (newer.path / "data").exists()


def test_prune_keeps_a_providers_index_and_drops_its_older_ones(library, offline, repo, cache):
    repo.commit(skills("pdf"))
    library.add_provider("team", repo.url)
    repo.commit(skills("docx"))
    library.refresh()
    write_files(cache, {"tmp/.skills-0123456789ab/new/SKILL.md": "", "tmp/.CACHEDIR.TAG.0123456789ab.tmp": ""})
    library.prune_cache(timedelta(0))
    assert len(list((cache / "indexes").iterdir())) == 1
    assert not list(cache.glob("tmp/*"))
    assert offline().search(provider="team").count == 2


def test_prune_spares_the_providers_of_others_who_share_the_cache(library, offline, repo, monkeypatch):
    commit = repo.commit(skills("pdf"))
    library.add_provider("team", repo.url)
    with monkeypatch.context() as other:
        other.setenv("CANARCHY_SKILLS_CONFIG", "other.toml")
        offline().prune_cache()
    repo.commit(skills("docx"))
    assert library.fetch("team:pdf").revision == commit


def test_only_prune_all_removes_an_import(fetched, library, cache):
    library.export_cache("all.zip")
    library.import_cache("all.zip")
    assert library.prune_cache(timedelta(0)).removed == []
    assert len(library.prune_cache(everything=True).removed) == 3
    left = {path.name for path in cache.rglob("*") if path.is_file()}
    assert left == {".gitignore", "CACHEDIR.TAG", "lock", "objects.db"}


def test_older_than_takes_a_number_and_a_unit(fetched, faults, home, cache):
    age(cache, 10)
    runs = [faults.run(home, "cache", "prune", "--json", "--older-than", time) for time in ("7", "2w", "7d")]
    assert [(run.status, run.envelope["data"].get("kept")) for run in runs] == [(1, None), (0, 3), (0, 0)]


def test_a_folder_that_was_named_as_the_cache_by_mistake_loses_nothing(home):
    parts = ("skills", "pins", "seen", "refreshed", "holds", "indexes", "tmp")
    mine = {f"v1/{part}/{name}": b"Mine." for part in parts for name in ("mine.py", "mine.db", "deep/.mine")}
    library = Library(Settings.load(cache_dir=write_files(home.cwd / "api", mine)))
    library.fetch("skill-author")
    assert library.verify_cache(repair=True).repaired == []
    assert len(library.prune_cache(everything=True).removed) == 1
    left = read_files(home.cwd / "api")
    assert {path: left[path] for path in left.keys() - {"v1/lock", "v1/objects.db"}} == mine


def test_prune_removes_a_link_in_the_cache_and_not_what_it_leads_to(library, cache, tmp_path):
    library.fetch("starter:skill-author")
    (tmp_path / "mine").write_text("Mine.")
    links = {cache / "skills" / ("a" * 64): tmp_path, cache / "indexes" / f"{'b' * 32}.db": tmp_path / "gone"}
    for link, target in links.items():
        link.symlink_to(target)
    library.prune_cache(everything=True)
    assert not any(link.is_symlink() for link in links)
    assert (tmp_path / "mine").read_text() == "Mine."


def test_a_killed_commands_drafts_are_deleted_by_the_next_that_is_alone(library, repo, cache):
    repo.commit(skills("pdf"))
    pin = library.fetch(f"{repo.url}#skills/pdf").pin
    with locked(cache / "lock", lambda: None, shared=True):
        write_files(cache, {"tmp/.skills-0123456789ab/SKILL.md": ""})
        library.fetch(pin)
        assert list(cache.glob("tmp/*"))
    library.fetch(pin)
    assert not list(cache.glob("tmp/*"))
