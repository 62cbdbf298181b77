"""The files in `v1/` were written by the first release. Never make them again: a new version adds a folder."""

import subprocess
from pathlib import Path

import pytest

from canarchy_skills import Library, Settings
from canarchy_skills.cache import index
from canarchy_skills.config import ProviderSetting
from tests.support import Executable, digest, skill_md

V1 = Path(__file__).parent / "v1"
SOURCE = "https://git.example.com/team/skills.git"
PIN = f"{SOURCE}#skills/pdf@5366f50aa0ecadc0595811b670ce9c5d22dfb5a9"
SHA256 = digest({"SKILL.md": skill_md("pdf"), "run.sh": Executable("echo\n")})


@pytest.fixture
def library(home):
    return Library(Settings.load(cache_dir=home.cwd, offline=True))


def test_a_cache_of_version_1_still_answers(library):
    subprocess.run(["tar", "-xzf", V1 / "cache.tar.gz"], check=True)
    library.settings = library.settings.with_provider(ProviderSetting("team", SOURCE))
    assert library.verify_cache().damaged == []
    assert {library.fetch(ref).sha256 for ref in (PIN, "team:pdf", f"{SOURCE}#pdf")} == {SHA256}
    assert [result.name for result in library.search(provider="team").results] == ["docx", "pdf"]


def test_an_export_of_version_1_still_imports(library):
    assert library.import_cache(V1 / "export.zip").skills == [PIN]
    assert library.fetch(PIN).sha256 == SHA256
    assert library.fetch("team:docx").sha256 == digest({"SKILL.md": skill_md("docx")})


def test_an_index_of_another_version_is_not_read(home, monkeypatch):
    built = index.Index.build([], {})
    built.save(path := home.cwd / "index.db", home.cwd)
    built.close()
    index.Index.open(path).close()
    monkeypatch.setattr(index, "VERSION", index.VERSION + 1)
    assert index.Index.open(path) is None
