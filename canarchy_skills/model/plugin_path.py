"""The path by which a reference names a plugin: the file that defines it, and never its folder.

    FOLDER/.claude-plugin/plugin.json                 a plugin with a manifest of its own
    FOLDER/.claude-plugin/marketplace.json/NAME       a marketplace's entry
    FOLDER/.claude-plugin/marketplace.json/NAME/ID    an entry in another source, and the commit or snapshot there

No skill is at such a path, since a file has nothing below it. Pins depend on this, so it never changes.
"""

import re
from typing import NamedTuple, Self

from canarchy_skills.model.paths import join

PLUGIN = "plugin"
"""The name of the format."""
# In both lists, the first that a folder has is the one that counts.
PLUGIN_MANIFESTS = (
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".github/plugin/plugin.json",
    "plugin.json",
)
MARKETPLACES = (
    ".claude-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".github/plugin/marketplace.json",
    ".cursor-plugin/marketplace.json",
)
MANIFEST_MARKS = frozenset(path.partition("/")[0] for path in PLUGIN_MANIFESTS)
"""A folder that has none of these names has no plugin's manifest."""
MARKETPLACE_MARKS = frozenset(path.partition("/")[0] for path in MARKETPLACES)

_MANIFEST = f"(?:(.+?)/)??({'|'.join(map(re.escape, PLUGIN_MANIFESTS))})"
_MARKETPLACE = f"(?:(.+)/)?({'|'.join(map(re.escape, MARKETPLACES))})"
_ENTRY = f"{_MARKETPLACE}/([^/]+)(?:/([0-9a-f]{{40}}|[0-9a-f]{{64}}))?"


class PluginPath(NamedTuple):
    """A plugin's path, in its parts."""

    folder: str
    file: str
    """One of `PLUGIN_MANIFESTS` or `MARKETPLACES`."""
    entry: str = ""
    """The slug of the entry's name, in a marketplace."""
    remote_id: str = ""

    @classmethod
    def parse(cls, path: str) -> Self | None:
        """Returns the parts of a path, or None if it has no plugin's form."""
        match = re.fullmatch(_ENTRY, path) or re.fullmatch(_MANIFEST, path)
        return cls(*match.groups("")) if match else None

    @property
    def file_in_source(self) -> str:
        return join(self.folder, self.file)

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


def marketplace_folder(path: str) -> str | None:
    """Returns the folder whose marketplace is the file at `path`, or None if that is no marketplace's place."""
    match = re.fullmatch(_MARKETPLACE, path)
    return (match[1] or "") if match else None
