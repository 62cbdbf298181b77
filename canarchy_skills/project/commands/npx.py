"""The locks of `npx skills`: a project's `skills-lock.json`, and the global `.skill-lock.json`.

Neither records a commit, only where each skill is and the branch or tag that it follows.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import is_entry
from canarchy_skills.model.paths import base, join, parent, slug, within
from canarchy_skills.model.text import decode
from canarchy_skills.project.files.manifest import is_name
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import Reference, format_reference, parse

_HINT = 'Give a UTF-8 JSON file like {"version": 1, "skills": {"NAME": {"source": "OWNER/REPO"}}}.'


def location(workspace: Workspace) -> Path:
    """Returns where `npx skills` keeps its lock for a project, or for the global skills."""
    if not workspace.is_global:
        return workspace.root / "skills-lock.json"
    state = os.environ.get("XDG_STATE_HOME")
    return (Path(state, "skills") if state else Path.home() / ".agents") / ".skill-lock.json"


def leaves_out(path: str) -> bool:
    """Whether `npx skills` installs a skill without this file."""
    return not {"metadata.json", "__pycache__", "__pypackages__"}.isdisjoint(path.split("/"))


def read(path: Path) -> dict[str, Reference | SkillError]:
    """Returns the reference of each skill in the file, or what is wrong with its entry, by installed name."""
    data = read_if_there(path)
    if data is None:
        raise SkillError(Code.NOT_FOUND, f"There is no file {path}.", "Check the path.")
    try:
        skills = json.loads(decode(data))["skills"]
        return {slug(name) if is_name(name) else name: _entry(path, name, entry) for name, entry in skills.items()}
    except json.JSONDecodeError as error:
        raise SkillError(Code.CONFIG_INVALID, f"{path}:{error.lineno}: {error.msg}.", _HINT) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise SkillError(Code.CONFIG_INVALID, f"{path}: not a lock of `npx skills`.", _HINT) from None


def _entry(path: Path, name: str, entry: Any) -> Reference | SkillError:
    try:
        return _reference(name, entry, str(path.parent))
    except SkillError as error:
        return error
    except (ValueError, LookupError, TypeError, AttributeError):
        return SkillError(Code.CONFIG_INVALID, f"{path} has no source for it.", _HINT)


def _reference(name: str, entry: Any, folder: str) -> Reference:
    address = _address(name, entry)
    whole = parse(address, base=folder)
    if not whole.source:
        raise ValueError(f"{address} is no source")
    if whole.tail or whole.source.kind == "site":
        return whole
    if whole.source.kind == "archive":
        return whole if whole.skill or whole.source.address.lower().endswith(".md") else whole._replace(skill=name)
    path = (entry.get("skillPath") or "").replace("\\", "/")
    is_manifest = is_entry(path)
    if is_manifest:
        path = parent(path) or "."
    if whole.skill:
        path = _under(whole.skill, path or name)
        address = format_reference(whole.source.typed_url or whole.source.address, None, whole.rev)
    return parse(address, skill=path or name, rev=entry.get("ref") or None, base=folder)


def _under(folder: str, path: str) -> str:
    """Returns the path of a skill whose source has a folder. Its own path may count from that, or from the root."""
    if within(path, folder) is not None:
        return path
    return folder if path in (".", base(folder)) else join(folder, path)


def _address(name: str, entry: Any) -> str:
    """Returns an entry's source in our spelling."""
    address: str = entry.get("sourceUrl") or entry["source"]
    kind = entry.get("sourceType")
    is_shorthand = ":" not in address and not address.startswith((".", "/"))
    if kind == "local" and not Path(address).is_absolute():
        return f"./{address}"
    if kind == "node_modules":
        return f"./node_modules/{address}"
    if kind == "well-known":
        return _site_address(entry.get("sourceBaseUrl"), address)
    if kind == "download":
        return f"archive+{address}"
    if kind == "github" and is_shorthand:
        return f"github:{address}"  # Or a repository named like `pdf.skill` would be read as a file.
    if kind in ("git", "gitlab") and is_shorthand:  # Whoever has that name on GitHub is somebody else.
        message = f"The lock does not say which host has {address}, the source of {name}."
        raise SkillError(Code.CONFIG_INVALID, message, f'Give that entry a "sourceUrl": "https://HOST/{address}.git".')
    return address


def _site_address(typed: str | None, address: str) -> str:
    """Returns the source of a site's skill. A project's lock has the site's address, and a global one a file's."""
    if "://" not in address:
        return f"https://{address.removeprefix('wellknown/')}"
    if match := re.fullmatch(r"(?i)(.+/\.well-known/(?:agent-)?skills)/[^/]+/SKILL\.md", address):
        return match[1]  # The index there lists the skill's other files.
    site = (typed or address).rstrip("/")
    source = parse(site).source
    if source and source.kind == "git":  # It is a path on the site, which looks like a repository's.
        return f"catalog+{site}/.well-known"
    return site
