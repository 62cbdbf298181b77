"""Says which of a tree's skills are listed. Test fixtures, and links to other skills, are left out."""

from __future__ import annotations

from canarchy_skills.library.discovery import Reader
from canarchy_skills.model.paths import base, slug, within
from canarchy_skills.model.skill import Broken, Found, Skill

_TEST_FOLDERS = {"test", "tests", "__tests__", "testdata", "fixture", "fixtures", "__fixtures__", "test-fixtures"}


def listed(reader: Reader, top: str) -> tuple[list[Found], list[dict[str, str]]]:
    """Returns the skills under `top` that belong in an index, and the path of each other one with the reason."""
    everything = reader.everything(top)
    entries = {item.entry_in_source for item in everything if item.entry_in_source != item.manifest_in_source}
    manifests = {item.manifest_in_source for item in everything}
    items = []
    skipped = []
    for item in everything:
        real = reader.tree.find(item.manifest_in_source)
        if is_under_test_folder(item.subpath, top) or _is_test_folder(item, top):
            reason = "It is under a test folder. Fetch it by its path."
        elif item.manifest_in_source in entries:
            reason = "It is the entry of another skill."
        elif real and real.path != item.manifest_in_source and real.path in manifests:
            reason = f"It is a link to {real.path}."
        else:
            items.append(item)
            continue
        skipped.append({"path": item.manifest_in_source, "reason": reason})
    return items, skipped


def unmarked_under(reader: Reader, top: str) -> list[Broken]:
    """Returns the unmarked manifests under `top`, but for those in test folders."""
    return reader.unmarked(path for path in reader.folders(top) if not is_under_test_folder(path, top))


def is_under_test_folder(path: str, top: str) -> bool:
    above = (within(path, top) or "").lower().split("/")[:-1]
    return not _TEST_FOLDERS.isdisjoint(above)


def _is_test_folder(item: Found, top: str) -> bool:
    """Whether an item's own folder has a test folder's name, and the skill is not called that too."""
    folder = base(within(item.subpath, top) or "").lower()
    is_named_so = isinstance(item, Skill) and slug(item.name) == folder
    return folder in _TEST_FOLDERS and not is_named_so
