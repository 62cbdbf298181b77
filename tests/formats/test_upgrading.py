"""An export that was made under version 2 of the formats still imports. tests/stored has the caches and indexes."""

import hashlib
import re
from contextlib import contextmanager

import pytest

from canarchy_skills import Library, formats
from canarchy_skills.formats import agent_skill, frontmatter_parts, ranges
from tests.support import canarchy_manifest, skill_md

STEPS = "Steps.\n"
FILES = {
    "a/notes.skill.yaml": canarchy_manifest("notes", "a"),
    "a/SKILL.md": skill_md("notes"),
    "b/other.skill.yaml": canarchy_manifest("other", "b"),
    "b/SKILL.md": skill_md("other"),
    "c/npm.skill.yaml": canarchy_manifest(
        "npm",
        "c",
        compatibility={"canarchy": "^0.5.0"},
        entry={"path": "c/steps.md"},
        provenance={"sha256": hashlib.sha256(STEPS.encode()).hexdigest()},
    ),
    "c/steps.md": STEPS,
    "plain/SKILL.md": "# Plain\n\nNo frontmatter.\n",
    "plain/more.md": "More of plain.\n",
    "late/SKILL.md": "<!-- Generated -->\n" + skill_md("late"),
    "late/more.md": "More of late.\n",
}


@pytest.fixture
def repo(repo):
    repo.commit(FILES)
    return repo


@contextmanager
def earlier_library():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(formats.FORMATS, "canarchy", 2)
        patch.setattr(ranges, "is_range", ranges.is_pep_440)
        patch.setitem(formats.FORMATS, "agent-skill", 2)
        patch.setattr(agent_skill, "parse", lambda name, data, limits: agent_skill.read(data, limits))
        patch.setattr(frontmatter_parts, "OPENING", re.compile("---\n"))
        yield Library()


def test_an_export_imports_without_the_files_of_a_skill_that_was_refused(home, new_home, repo, tmp_path):
    with earlier_library() as library:
        library.add_provider("team", repo.url)
        library.export_cache(tmp_path / "skills.zip", providers=["team"])
    other = new_home()
    other.ok("cache", "import", tmp_path / "skills.zip")
    assert other.ok("fetch", "team:other", "--offline").data["sha256"] == repo.digest("b")
    for name in ("npm", "plain", "late"):
        other.fails("SKILL_CACHE_MISS", "fetch", f"team:{name}", "--offline")
