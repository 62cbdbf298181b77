"""What a skill can do, and where its commit came from. An audit points at lines to read: it proves nothing safe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from canarchy_skills.audit.content import Finding, findings_in
from canarchy_skills.library.fetching import Fetched, Request
from canarchy_skills.model.errors import Code, Fault
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import parse
from canarchy_skills.project import Project


@dataclass(frozen=True)
class Audit:
    skills: Sequence[str]
    findings: Sequence[Finding]
    faults: Sequence[Fault] = field(repr=False)
    """One for each skill with severe findings."""


def audit(refs: Sequence[str] = (), *, project: Project | None = None) -> Audit:
    """Audit references and installed names, or with none the whole project. Nothing is installed."""
    project = project or Project()
    library = project.library
    with library.session():
        named = [_request(project, ref) for ref in refs] if refs else list(project.pins().items())
        fetched = library.fetch_all([request._replace(allow_hidden_text=True) for _, request in named])
        names, findings, faults = [], [], []
        for (installed_as, request), one in zip(named, fetched, strict=True):
            names.append(name := installed_as or one.name)
            own = [*_origin(project, name, one), *findings_in(name, one, library.settings.limits)]
            if request.allow_hidden_text:  # The project has seen it, and accepted it.
                own = [f._replace(severity="warning") if f.kind == "hidden-text" else f for f in own]
            findings += own
            if severe := sorted({finding.kind for finding in own if finding.severity == "severe"}):
                message = f"{name} has severe findings: {', '.join(severe)}."
                faults.append(Fault(Code.UNSAFE, message, "Read those lines before an agent does.", {"skill": name}))
    return Audit(names, findings, faults)


def _request(project: Project, text: str) -> tuple[str, Request]:
    ref = parse(text)
    is_bare_name = not (ref.source or ref.provider or ref.rev)
    if is_bare_name and any(row.name == slug(text) for row in project.skills()):
        return next(iter(project.pins([text]).items()))
    return "", Request(ref)


def _origin(project: Project, name: str, fetched: Fetched) -> Iterator[Finding]:
    """GitHub serves a fork's commits under the parent's address, so a pin can look official and not be."""
    library, source = project.library, fetched.source
    if source.kind != "git":
        return
    if library.settings.offline and not source.is_path:
        library.warn(f"Offline: whether {source.address} has a branch or tag with the pinned commit was not checked.")
        return
    from canarchy_skills.providers.git.provider import GitProvider

    with library.session() as session:
        provider = session.provider(source)
        if isinstance(provider, GitProvider) and not provider.reaches(fetched.revision):
            detail = f"No branch or tag of {source.address} reaches {fetched.revision}. It may be from a fork."
            yield Finding(name, "unreachable-commit", "severe", None, None, detail)
