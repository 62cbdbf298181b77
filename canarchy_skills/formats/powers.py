"""What a skill can do besides instruct: scripts to run, hooks that agents call, and tools that it is granted."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.gpt import SCRIPTS
from canarchy_skills.model.digest import File
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base

_GRANTS: dict[str, Literal["hook", "allowed-tools"]] = {"hooks": "hook", "allowed-tools": "allowed-tools"}


class Power(NamedTuple):
    kind: Literal["script", "hook", "allowed-tools"]
    path: str
    line: int | None = None
    grant: str = ""


def powers(files: Sequence[File], read: Callable[[str], bytes], limits: Limits) -> Iterator[Power]:
    for file in files:
        name = base(file.path).lower()
        if name.endswith(SCRIPTS) or (file.executable and read(file.path).startswith((b"#!", b"\x7fELF"))):
            yield Power("script", file.path)
        elif name == "hooks.json":
            yield Power("hook", file.path, grant=file.sha256)
        elif name == "skill.md":
            parsed = agent_skill.parse(name, read(file.path), limits)
            for field, kind in _GRANTS.items():
                if value := parsed.values.get(field):
                    grant = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                    yield Power(kind, file.path, parsed.lines.get(field), grant)
