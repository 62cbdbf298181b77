"""Other tools' syntax for a reference: `add` applies an alternative that exists, and an error's hint suggests one."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from canarchy_skills.library.locate import Candidates, has_path, locate
from canarchy_skills.library.marketplace_hint import marketplace_hint
from canarchy_skills.library.session import OpenSource, Session
from canarchy_skills.model.address import is_ssh
from canarchy_skills.model.errors import Code, HttpStatusError, NotGitServerError, SkillError, UnknownRevision
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.source import Source
from canarchy_skills.references.reference import Reference, in_terms_of, parse
from canarchy_skills.references.spellings import Alternative, alternatives, parse_or_none, suggestions

_MISSING = (Code.INVALID_ARGUMENTS, Code.NOT_FOUND, Code.REVISION_NOT_FOUND, Code.PROVIDER_NOT_FOUND)
_UNREACHABLE = (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS)
_AS_A_DOWNLOAD = ("catalog+", "archive+")
_MOST_SHOWN_OF_A_ROW = 2
_GITHUB_SHORTHAND = re.compile(r"^(?:github:)?([\w-]+/[\w.-]+)#([\w-]+)$")
"""`OWNER/REPO#NAME`, which is usually written with a colon."""


def in_our_syntax(session: Session, texts: Sequence[str]) -> list[str]:
    """Returns the texts. One that names nothing is replaced by its first alternative that exists, with a warning."""
    by_source: dict[Source | None, list[str]] = defaultdict(list)
    for text in texts:
        if alternatives(text.strip()):
            ref = parse_or_none(text)
            source = ref.source if ref else None
            by_source[None if source and source.kind == "catalog" else source].append(text)
    # A provider or a catalog may lead to any of the other sources, and a connection serves one thread.
    indirect = by_source.pop(None, [])
    results = session.run_parallel([partial(_worth_trying, session, group) for group in by_source.values()])
    meant = {}
    for to_try in [*results, _worth_trying(session, indirect)]:
        for text, others in to_try.items():
            if found := next((other for other in others if _exists(session, other.ref)), None):
                session.warn(f"{text} is read as {found.text}.")
                meant[text] = found.text
    return [meant.get(text, text) for text in texts]


def _worth_trying(session: Session, texts: Sequence[str]) -> dict[str, list[Alternative]]:
    """Returns the alternatives of each of `texts` that names nothing as it is typed."""
    to_try = {}
    for text in texts:
        try:
            if not _names_something(session, parse(text)):
                to_try[text] = alternatives(text.strip())
        except SkillError as error:
            to_try[text] = _alternatives_after(error, text.strip())
    return to_try


def _names_something(session: Session, ref: Reference) -> bool:
    """Whether `ref` names a path or a skill. A path is enough, which leaves its manifest to come with its files."""
    return has_path(session, ref) or bool(locate(session, ref).refs)


def _exists(session: Session, ref: Reference) -> bool:
    with suppress(SkillError):
        return _names_something(session, ref)
    return False


def _alternatives_after(error: SkillError, text: str) -> list[Alternative]:
    """Returns the alternatives of a text that has failed. After an outage there are none: it may be right as it is."""
    others = alternatives(text)
    status = error.status if isinstance(error, HttpStatusError) else None
    if error.code == Code.AUTH_FAILED and status != 403:
        # GitLab asks for credentials for any path that is no repository. A site's index or a download would not.
        return [other for other in others if not other.text.startswith(_AS_A_DOWNLOAD)]
    # SSH has no statuses, and each host words its refusal in its own way.
    is_refused_ssh = error.code == Code.FETCH_FAILED and _is_over_ssh(text)
    is_missing = error.code in _MISSING or status in (400, 403, 404) or isinstance(error, NotGitServerError)
    return others if is_missing or is_refused_ssh else []


def _is_over_ssh(text: str) -> bool:
    ref = parse_or_none(text)
    return bool(ref and ref.source and is_ssh(ref.source.origin or ""))


def locate_with_hint(session: Session, ref: Reference, *, prefetch: bool = False) -> Candidates:
    """Returns what `locate` does. An error names `ref` as it was typed, and suggests our syntax if that would work."""
    try:
        return locate(session, ref, prefetch=prefetch)
    except SkillError as error:
        raise with_syntax_hint(session, error, ref) from None


def with_syntax_hint(session: Session, error: SkillError, ref: Reference) -> SkillError:
    """Returns the error in terms of `ref`, with a hint if that seems to be spelled for another tool."""
    error = in_terms_of(ref, error)
    is_mistyped_revision = isinstance(error, UnknownRevision) and error.is_near
    if error.code not in (*_MISSING, *_UNREACHABLE, Code.AMBIGUOUS) or is_mistyped_revision:
        return error
    others = [] if error.code == Code.AMBIGUOUS else _to_suggest(session, error, ref)
    if not others:
        return error.amended(hint=marketplace_hint(session, ref.text))
    hint = others[0].hint
    texts = [_GITHUB_SHORTHAND.sub(r"\1:\2", other.ref.text) for other in others if other.hint == hint]
    meant = " or ".join(texts[:_MOST_SHOWN_OF_A_ROW])
    # Any address might be a site or a download, and a file's might be a folder's, so those guesses are weak.
    is_weak = meant.startswith(_AS_A_DOWNLOAD) or (ref.source and ref.source.kind != "git")
    if isinstance(error, HttpStatusError) and (is_weak or error.code == Code.AUTH_FAILED):
        return error.amended(f"{error.message} The address may also mean {meant}.")
    return error.amended(hint=hint.format(meant))


def _to_suggest(session: Session, error: SkillError, ref: Reference) -> list[Alternative]:
    """Returns the alternatives to suggest. No source is contacted but that of `ref`."""
    plausible = [other for other in suggestions(ref.text) if _is_plausible(session, other.ref, ref)]
    others = _alternatives_after(error, ref.text)
    address = ref.source.address if ref.source else None
    elsewhere = [other for other in others if other.source.address != address]
    if not ref.source or error.code not in _MISSING or isinstance(error, HttpStatusError):
        return plausible + elsewhere
    for other in others:
        if other in elsewhere:
            continue
        # Looking for the skill would take requests.
        if not ref.skill and not other.ref.rev and error.code == Code.REVISION_NOT_FOUND:
            return [other._replace(hint="@ names a revision, so for a skill write {}.")]
        if other.ref.tail or (other.ref.rev and _has_revision(session.open(ref.source), other.ref.rev)):
            return [other]
    return [other for other in plausible if other.ref.source]


def _has_revision(opened: OpenSource, rev: Revision) -> bool:
    with suppress(SkillError):
        return opened.source.kind == "git" and bool(opened.resolve(rev))
    return False


def _is_plausible(session: Session, other: Reference, typed: Reference) -> bool:
    """Whether this machine has the folder or the provider that a suggestion names, and lacks the typed provider."""
    providers = session.settings.providers
    if other.source and other.source.path:
        return os.path.exists(typed.text) and not (typed.source and typed.source.path)
    return typed.provider not in providers and (not other.provider or other.provider in providers)
