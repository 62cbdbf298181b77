"""PyGPT's `.registry.json`. PyGPT treats a skill as disabled unless that file says otherwise."""

import json
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.install.agents import AGENTS
from canarchy_skills.install.journal import Rewrite
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.source import Source
from canarchy_skills.model.text import decode


def rewrites(installed: Mapping[Path, str], removed: Collection[Path]) -> list[Rewrite]:
    """Returns the change to the registry, if any of these folders are PyGPT's. `installed` gives their sources."""
    folder = AGENTS["pygpt"].global_folder().resolve()
    sources = {path.name: source_ref for path, source_ref in installed.items() if path.parent == folder}
    removed_names = {path.name for path in removed if path.parent == folder}
    if not sources and not removed_names:
        return []
    path = folder / ".registry.json"
    old = read_if_there(path)
    try:
        return [Rewrite(path, old, _edited(old, sources, removed_names))]
    except (ValueError, TypeError, AttributeError, RecursionError):
        message = f"{path} is not a registry that we can read."
        raise SkillError(Code.CONFIG_INVALID, message, "Fix its JSON.") from None


def _edited(registry: bytes | None, sources: Mapping[str, str], removed: Collection[str]) -> bytes | None:
    """Returns the new registry. Other entries stay, as do PyGPT's switches, its notes, and its format's version."""
    document = json.loads(decode(registry or b"").strip() or '{"version": 1}')
    old_items = {**document.setdefault("items", {})}
    items = {name: item for name, item in old_items.items() if name not in removed}
    now = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    for name, source_ref in sources.items():
        items[name] = {
            "enabled": True,
            "installed_at": now,
            **items.get(name, {}),
            "source": "github" if source_ref.startswith("github:") else "local",
            "source_url": Source("git", source_ref).url,
        }
    if items == old_items:
        return registry
    return json.dumps({**document, "items": items}, indent=2).encode() + b"\n"
