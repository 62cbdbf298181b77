"""The `skills-lock.json` of `npx skills`. It records no commit, so each skill is taken as its branch is now."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, parent
from canarchy_skills.model.reference import Reference, parse
from canarchy_skills.model.text import decode


def read(path: Path) -> dict[str, Reference]:
    if (data := read_if_there(path)) is None:
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "Check the path.")
    try:
        skills = json.loads(decode(data))["skills"]
        return {name: _reference(name, entry, str(path.parent)) for name, entry in skills.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = (
            f"{error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else " not a lock of `npx skills`"
        )
        hint = 'It should be UTF-8 JSON like {"version": 1, "skills": {"NAME": {"source": "OWNER/REPO"}}}.'
        raise SkillError(Code.CONFIG_INVALID, f"{path}:{problem}.", hint) from None


def _reference(name: str, entry: Any, folder: str) -> Reference:
    address, kind = entry.get("sourceUrl") or entry["source"], entry.get("sourceType")
    if kind == "local" and not Path(address).is_absolute():
        address = f"./{address}"
    elif kind == "node_modules":
        address = f"./node_modules/{address}"
    elif kind == "well-known" and "://" not in address:
        address = f"https://{address}"
    whole = parse(address, base=folder)
    if whole.tail or whole.skill or (whole.source and whole.source.kind in ("archive", "site")):
        return whole
    path = (entry.get("skillPath") or "").replace("\\", "/")
    skill = (parent(path) or ".") if base(path).lower() == "skill.md" else path or name
    return parse(address, skill=skill, rev=entry.get("ref") or None, base=folder)
