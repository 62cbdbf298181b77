"""What runs by itself in a skill as we install it, which may be more than in its source.

A generated `SKILL.md` joins texts that were apart, and a mended one has frontmatter where an agent found none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from canarchy_skills.formats import frontmatter
from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.formats.frontmatter_parts import split
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import lay_out
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import join, slug
from canarchy_skills.model.protocols import Read
from canarchy_skills.security.autorun import Autorun, autoruns, in_instructions


def installed_autoruns(skill: Package, files: Sequence[File], read: Read, limits: Limits) -> list[Autorun]:
    """Returns the autoruns in a skill's own files, and any others in the files that we write for some agent."""
    results = autoruns(skill, files, read, limits)
    seen = {autorun.action for autorun in results}
    layout = lay_out(skill, slug(skill.name), files, read, limits)
    for copy in (*layout.whole, *layout.flat):
        for autorun in written_autoruns(copy, limits):
            if autorun.action not in seen:
                seen.add(autorun.action)
                results.append(autorun)
    return results


def written_autoruns(copy: Copy, limits: Limits) -> Iterator[Autorun]:
    """Yields the autoruns in each `SKILL.md` that we write for a copy. Paths count from the skill's top."""
    for path, data in copy.written.items():
        if is_entry(path):
            for autorun in in_instructions(join(copy.top, path), lenient_text(data), limits):
                yield autorun._replace(line=None)


def is_live(autorun: Autorun, data: bytes, limits: Limits) -> bool:
    """Whether an agent is sure to find `autorun` in the Markdown file that has it, with no mending."""
    if autorun.kind == "runs-at-load":
        return True
    text = lenient_text(data)
    if not data.startswith(b"---") or not split(text):
        return False
    return frontmatter.as_valid_yaml(text, limits) == text
