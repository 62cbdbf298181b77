"""Keeps usable the stores and exports that an earlier release filled under other rules.

`library.upgrades` does the same for a pin's record, and `model.paths.legacy_slug` reads the names in earlier pins.
"""

from __future__ import annotations

from canarchy_skills.discovery.tree import Tree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import CANARCHY, Broken, Found, Package


def without_absent_files(tree: Tree, items: list[Found], *, every_file: bool) -> list[Found]:
    """Returns `items`, changed so that nothing asks an offline store for the files that it lacks.

    Version 2 of the formats refused some manifests that are read now, so those skills' files were never stored.
    With `every_file` the caller goes on to read them all, and otherwise only what an index needs.
    """
    return [
        _limited_to_store(tree, item, every_file) if isinstance(item, Package) and _was_refused(item) else item
        for item in items
    ]


def _was_refused(package: Package) -> bool:
    """Whether version 2 refused a manifest: an irregular `SKILL.md`, an npm range, or a mapping in a list of names."""
    if package.is_irregular:
        return True
    if package.format != CANARCHY:
        return False
    from canarchy_skills.formats import ranges  # It imports `packaging`, which is slow.

    names = [*package.metadata.get("dependencies", ()), *package.metadata.get("required_tools", ())]
    has_npm_range = any(not ranges.is_pep_440(text) for text in package.version_ranges.values())
    return has_npm_range or any(isinstance(name, dict) for name in names)


def _limited_to_store(tree: Tree, package: Package, every_file: bool) -> Found:
    needs_every_file = every_file or not tree.snapshot.commit
    try:
        for path, entry in tree.select(package.layout, package.name).files.items():
            if needs_every_file or (path == package.entry and package.entry_sha256):
                tree.read(entry, path)
    except SkillError as error:
        if error.code != Code.CACHE_MISS:
            return package  # The caller meets the same fault, and knows what to do with it.
        if needs_every_file:
            return Broken.of(package, error.faults)
        return package._replace(entry_sha256=None)  # A fetch checks it.
    return package
