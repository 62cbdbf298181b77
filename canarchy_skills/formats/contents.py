"""The rules that only a skill's bytes can settle, checked file by file as they arrive."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.seam import Problem
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base
from canarchy_skills.model.skill import Skill
from canarchy_skills.model.text import as_text, hidden_line


def problems(skill: Skill, file: File, data: bytes, limits: Limits) -> Iterator[Problem]:
    if file.path in (*skill.mounts, *skill.optional_mounts, *skill.members.values()):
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
    return path in (skill.manifest, *skill.mounts, *skill.optional_mounts) or base(path).lower() == "skill.md"


def hidden_text(skill: Skill, file: File, data: bytes) -> int | None:
    """The line at which the instructions hide text from a reader. Agents are shown the files' names too."""
    if hidden_line(file.path):
        return 1
    if not is_instruction(skill, file.path):
        return None
    text = data.decode(errors="replace")
    if line := hidden_line(text):
        return line
    # An escape such as \U000E0041 hides nothing in the file, and does once its fields are parsed.
    if file.path == skill.manifest:
        return hidden_line(json.dumps([skill.name, skill.metadata], ensure_ascii=False))
    fields = agent_skill.parse(agent_skill.ENTRY, data, Limits()).values if re.search(r"\\[uU]", text) else {}
    return hidden_line(json.dumps(fields, ensure_ascii=False))
