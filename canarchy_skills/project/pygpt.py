"""PyGPT treats a skill as disabled unless `.registry.json` beside it says otherwise."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from canarchy_skills.disk.files import absolute, read_if_there
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.source import Source
from canarchy_skills.model.text import decode
from canarchy_skills.project.journal import Rewrite


def skills_folder() -> Path:
    workdir = absolute(os.environ.get("PYGPT_WORKDIR") or "~/.config/pygpt-net")
    if not os.environ.get("PYGPT_WORKDIR") and (pointer := workdir / "path.cfg").is_file():
        moved = pointer.read_text("utf-8-sig", "surrogateescape").strip().replace("%HOME%", str(Path.home()))
        workdir = absolute(moved) if moved else workdir
    return workdir / "agents" / "skills"


def rewrites(installed: Mapping[Path, str], removed: Collection[Path]) -> Iterator[Rewrite]:
    """The change to the registry, if any of these folders are PyGPT's. `installed` gives each one's source."""
    folder = skills_folder().resolve()
    ours = {path.name: source_ref for path, source_ref in installed.items() if path.parent == folder}
    gone = {path.name for path in removed if path.parent == folder}
    if ours or gone:
        old = read_if_there(path := folder / ".registry.json")
        yield Rewrite(path, old, _registry(path, old, ours, gone))


def _registry(path: Path, old: bytes | None, installed: Mapping[str, str], removed: Collection[str]) -> bytes | None:
    """Other entries stay, as do PyGPT's own switches, its notes on each skill, and its version of the format."""
    try:
        document = json.loads(decode(old or b"").strip() or '{"version": 1}')
        before = {**document.setdefault("items", {})}
        items = {name: item for name, item in before.items() if name not in removed}
        for name, source_ref in installed.items():
            now = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
            origin = "github" if source_ref.startswith("github:") else "local"
            ours = {"source": origin, "source_url": Source("git", source_ref).url}
            items[name] = {"enabled": True, "installed_at": now, **items.get(name, {}), **ours}
    except (ValueError, TypeError, AttributeError, RecursionError):
        message = f"{path} is not a registry that we can read."
        raise SkillError(Code.CONFIG_INVALID, message, "Mend its JSON, or let PyGPT write it again.") from None
    return old if items == before else json.dumps({**document, "items": items}, indent=2).encode() + b"\n"
