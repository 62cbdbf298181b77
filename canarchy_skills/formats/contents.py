"""The rules that only a skill's bytes can settle, checked file by file as they arrive."""

from __future__ import annotations

import json
from collections.abc import Iterator

from canarchy_skills.formats.seam import Problem
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text import as_text, hidden_line


def problems(skill: Skill, file: File, data: bytes, limits: Limits) -> Iterator[Problem]:
    if is_instruction(skill, file.path):
        limits.check("entry_bytes", file.size, f"{file.path} in {skill.name}")
    if file.path in (*skill.mounts, *skill.text_files) and as_text(data) is None:
        yield Problem(Code.MANIFEST_INVALID, "the file is not UTF-8 text.", "Save it with the UTF-8 encoding.")
    if file.path in skill.optional_mounts and as_text(data) is None:
        yield Problem(None, "the file is not UTF-8 text, and is not mounted.")
    if file.path == skill.entry and skill.entry_sha256 not in (None, file.sha256):
        yield Problem(
            Code.INTEGRITY_MISMATCH,
            f"provenance.sha256 is {skill.entry_sha256}, and the SHA-256 of {file.path} is {file.sha256}.",
            f"If the change was meant, set provenance.sha256 to {file.sha256}.",
            "provenance.sha256",
        )


def is_instruction(skill: Skill, path: str) -> bool:
    """Whether an agent may be handed this file without asking for it."""
    return path in (*skill.mounts, *skill.optional_mounts, *skill.members.values())


def hidden_text(skill: Skill, file: File, data: bytes) -> int | None:
    """The line at which the instructions hide text from a reader."""
    is_read_by_agents = base(file.path).lower() == "skill.md" or file.path == skill.manifest
    if not is_read_by_agents and not is_instruction(skill, file.path):
        return None
    # An escape such as \U000E0041 hides nothing in the file, and does once the manifest is parsed.
    parsed = json.dumps([skill.name, skill.metadata], ensure_ascii=False) if file.path == skill.manifest else ""
    return hidden_line(data.decode(errors="replace")) or hidden_line(parsed)
