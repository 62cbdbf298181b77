"""Fetches skills for a user: notes that they were used, and gives their warnings."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.warnings import KindedWarning, MessageKind

_CAUTION = MessageKind("skills have warnings about their files or requirements")
_PLATFORMS = {"linux": ("linux",), "darwin": ("macos", "darwin", "osx", "mac"), "win32": ("windows", "win32")}
# The manifests' names that other tools use too. Those in lower case may be in any case.
_SHARED_NAMES = {"skill.yaml": "canarchy", "skill.yml": "canarchy", "MANIFEST.json": "gpt", "bundle.json": "bundle"}
_FIRST_CANARCHY = "0.5.0"
"""The version that the manifest's specification asks for. A range that allows it asks for nothing special."""


def deliver(session: Session, requests: Sequence[Request]) -> list[Fetched]:
    """Fetches skills together. If one is refused, that is raised."""
    skills = fetch_all(session, requests)
    for fetched in skills:
        session.cache.pins.touch(fetched.pin)
        for caution in cautions(fetched):
            session.warn(caution)
    return skills


def cautions(fetched: Fetched) -> Iterator[KindedWarning]:
    """Returns the skill's own warnings, what its pin lacks, and how this machine falls outside its `compatibility`."""
    return (KindedWarning(text, _CAUTION, fetched.name) for text in _cautions(fetched))


def _cautions(fetched: Fetched) -> Iterator[str]:
    yield from fetched.package.warnings
    yield from _unmarked_manifests(fetched)
    typed_query = fetched.source.typed_url.partition("?")[2]
    if typed_query and typed_query != fetched.source_ref.partition("?")[2]:
        yield f"The pin of {fetched.name} leaves out a secret in its address, so it works only from the cache."
    platforms = {platform.lower() for platform in fetched.package.requirements.get("platforms", ())}
    if platforms and not platforms & {"any", "all", *_PLATFORMS.get(sys.platform, (sys.platform,))}:
        yield f"{fetched.name} declares the platforms {', '.join(sorted(platforms))}, and this is {sys.platform}."
    for program, wanted in fetched.package.version_ranges.items():
        yield from _unmet_range(fetched.name, program, wanted)


def _unmarked_manifests(fetched: Fetched) -> Iterator[str]:
    """Yields a warning for each unmarked manifest at the skill's top. A pin's record need not know of them."""
    if not fetched.package.is_agent_skill:
        return
    # The names at the top, with a slash after those of folders.
    names = {"".join(file.path.partition("/")[:2]) for file in fetched.listing}
    for name in sorted(names):
        format = _SHARED_NAMES.get(name) or _SHARED_NAMES.get(name.lower())
        if not format:
            continue
        from canarchy_skills.formats import unmarked_errors  # Few skills have such a file, and a cached pin is quick.

        errors = unmarked_errors(format, name, fetched.read(name), names, Limits())
        if errors:
            fault = errors[0].at(fetched.package.in_source(name)).text
            yield f"{fault} The manifest is invalid, so {fetched.name} is read from {fetched.package.manifest} alone."


def _unmet_range(name: str, program: str, wanted: str) -> Iterator[str]:
    version = _installed_version(program)
    if not version and wanted == f">={_FIRST_CANARCHY}":  # Nearly every manifest says so, and `packaging` is slow.
        return
    from canarchy_skills.formats import ranges

    if version and not ranges.allows(wanted, version):
        yield f"{name} needs {program} {wanted}, and this is {version}."
    elif not version and not ranges.allows(wanted, _FIRST_CANARCHY):
        yield f"{name} needs {program} {wanted}, and none is installed in this Python environment."


def _installed_version(program: str) -> str | None:
    if program == "python":
        return ".".join(map(str, sys.version_info[:3]))
    if not find_spec(program):
        return None
    from importlib.metadata import distributions

    for distribution in distributions(name=program):
        return distribution.version
    return None
