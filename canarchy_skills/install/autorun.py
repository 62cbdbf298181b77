"""The autoruns of a skill as we install it, which may be more than in its source.

A generated `SKILL.md` joins texts that were apart, and a normalised one has frontmatter where an agent found none.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from canarchy_skills.disk.files import read_regular_file
from canarchy_skills.formats import frontmatter
from canarchy_skills.formats.frontmatter_parts import split_frontmatter
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import lay_out
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import base, join, slug
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.text import lenient_text
from canarchy_skills.security.autorun import Autorun, autoruns, in_instructions


def installed_autoruns(package: Package, files: Sequence[File], read: Read, limits: Limits) -> list[Autorun]:
    """Returns the autoruns in a skill's own files, and any others in the files that we write for some agent."""
    results = autoruns(package, files, read, limits)
    seen = {autorun.action for autorun in results}
    layout = lay_out(package, slug(package.name), files, read, limits)
    for copy in (*layout.whole, *layout.flat):
        for autorun in _written_autoruns(copy, limits):
            if autorun.action not in seen:
                seen.add(autorun.action)
                results.append(autorun)
    return results


def activated_autoruns(
    source: Copy, folders: Mapping[Path, Copy], changing: Iterable[Path], limits: Limits
) -> list[Autorun]:
    """Returns what writing the `changing` ones of a skill's folders makes live, and is live nowhere yet.

    A lock vouches for its pins' own bytes. It cannot vouch for a hook that is inert in those, since the release that
    wrote the lock may have left it so.
    """
    written = dict.fromkeys(autorun for path in changing for autorun in _written_autoruns(folders[path], limits))
    if not written:
        return []
    read = cache(source.read)
    present = [(autorun, read(autorun.path)) for autorun in autoruns(source.package, source.files, read, limits)]
    for folder, copy in folders.items():
        for path in filter(is_entry, copy.paths):
            data = read_regular_file(folder / path, limits.entry_bytes)
            present += [(autorun, data) for autorun in in_instructions(base(path), lenient_text(data), limits)]
    live = {autorun.action for autorun, data in present if _is_live(autorun, data, limits)}
    return [autorun for autorun in written if autorun.action not in live]


def _written_autoruns(copy: Copy, limits: Limits) -> Iterator[Autorun]:
    """Yields the autoruns in each `SKILL.md` that we write for a copy. Paths count from the skill's top."""
    for path, data in copy.written.items():
        if is_entry(path):
            for autorun in in_instructions(join(copy.top, path), lenient_text(data), limits):
                yield autorun._replace(line=None)


def _is_live(autorun: Autorun, data: bytes, limits: Limits) -> bool:
    """Whether an agent is sure to find `autorun` in the Markdown file that has it, before that is normalised."""
    if autorun.kind == "runs-at-load":
        return True
    text = lenient_text(data)
    return data.startswith(b"---") and bool(split_frontmatter(text)) and frontmatter.as_valid_yaml(text, limits) == text
