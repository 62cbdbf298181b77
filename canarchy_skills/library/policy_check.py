"""Checks a cached or downloaded skill against the policy, and says who signed it.

No verdict is kept. Each use checks again, from the cache, so a change of keys counts at once.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.protocols import Read
from canarchy_skills.model.revision import TAGS, Revision, is_range, short
from canarchy_skills.model.source import Source, escape
from canarchy_skills.references.pin import Pin
from canarchy_skills.security.policy_file import SignedRule
from canarchy_skills.security.signature import OMS_FILE, Signature, SignatureError, SignedObject, name_in_tag

if TYPE_CHECKING:
    from canarchy_skills.providers.git.backend import GitBackend
    from canarchy_skills.security.sshsig import AllowedSigner


class _Commit(NamedTuple):
    """One revision that a skill comes from, and the name by which it was asked for."""

    source: Source
    revision: str
    requested: Revision | None
    tag: str | None
    """The tag that `requested` came to, if any."""


def check(
    session: Session, pin: Pin, files: Sequence[File], read: Read, requested: Revision | None, tag: str | None
) -> list[Signature]:
    """Refuses a skill that the policy does not allow. Returns the signature that meets each of its `signed` rules."""
    policy = session.policy
    signatures = []
    for commit in _commits(pin, requested, tag):
        source = commit.source
        policy.check(source)
        if source.kind == "folder" and source.path:  # The skill may be in a denied folder below it.
            policy.check_destination(source, escape(os.path.join(source.path, pin.subpath)))
        for rule in policy.signed_rules(source):
            _require_cryptography(rule)
            try:
                if rule.kind == "certificate":
                    signatures.append(_check_files(rule, files, read))
                else:
                    signatures.append(_check_commit(session, rule, commit))
            except SignatureError as error:
                raise rule.refusal(str(pin), str(error)) from None
    return signatures


def _commits(pin: Pin, requested: Revision | None, tag: str | None) -> Iterator[_Commit]:
    """Yields each of a pin's revisions, its own first. Any but that of its `start` was asked for by its id."""
    start = pin.start
    for source, revision in pin.revisions:
        if (source, revision) == (start.source, start.revision):
            yield _Commit(source, revision, requested, tag)
        else:
            yield _Commit(source, revision, Revision.of(revision), None)


def signatures_of(session: Session, fetched: Fetched) -> list[Signature]:
    """Returns the signatures that rules have checked, and what any others claim. Those take no request."""
    pin = fetched.parsed_pin
    checked = list(dict.fromkeys(check(session, pin, fetched.listing, fetched.read, fetched.requested, fetched.tag)))
    claimed = []
    if _has_oms_file(fetched.listing):
        claimed.append(Signature("files", _claimed_signer(fetched.read(OMS_FILE)), is_checked=False))
    if pin.source.kind == "git":
        commit = next(_commits(pin, fetched.requested, fetched.tag))
        with session.nested(offline=True) as offline, suppress(SkillError):
            for signed in _signed_objects(offline.open(pin.source).repository, commit):
                claimed.append(Signature(signed.kind, _claimed_signer(signed), is_checked=False))
    checked_kinds = {signature.kind for signature in checked}
    return checked + [signature for signature in claimed if signature.kind not in checked_kinds]


def _require_cryptography(rule: SignedRule) -> None:
    if not find_spec("cryptography"):
        message = f"{rule.file} asks for signatures, and checking them needs the canarchy-skills[signatures] extra."
        hint = "Run `pip install '.[signatures]'` in a clone of skills."
        raise SkillError(Code.CONFIG_INVALID, message, hint, path=str(rule.file))


def _claimed_signer(signature: bytes | SignedObject) -> str | None:
    """Returns None for a signature that is malformed, or that cannot be read without the extra."""
    with suppress(ImportError, SignatureError):
        from canarchy_skills.security import oms, sshsig

        return oms.claimed_signer(signature) if isinstance(signature, bytes) else sshsig.claimed_signer(signature)
    return None


def _has_oms_file(files: Sequence[File]) -> bool:
    return any(file.path == OMS_FILE for file in files)


def _check_files(rule: SignedRule, files: Sequence[File], read: Read) -> Signature:
    from canarchy_skills.security import oms

    roots = oms.trusted_roots(rule)
    if not _has_oms_file(files):
        raise SignatureError(f"it has no {OMS_FILE}")
    return Signature("files", oms.verify(read(OMS_FILE), files, roots), is_checked=True)


def _check_commit(session: Session, rule: SignedRule, commit: _Commit) -> Signature:
    """Returns the SSH signature that meets a rule. The host is asked for its tags only if the cache has none."""
    from canarchy_skills.security import sshsig

    signers = sshsig.allowed_signers(rule)
    if commit.source.kind != "git":
        raise SignatureError("it is not read from a Git commit")
    opened = session.open(commit.source)
    backend = opened.repository
    try:
        return _first_good(backend, commit, signers)
    except SignatureError as error:
        if not commit.requested:  # No tag counts for the default branch.
            raise
        if opened.is_offline:
            raise SignatureError(f"{error} (offline, only the tags in the cache count)") from None
    backend.load_tags([commit.revision])
    return _first_good(backend, commit, signers)


def _first_good(backend: GitBackend, commit: _Commit, signers: Sequence[AllowedSigner]) -> Signature:
    """Returns the first signature of the commit or its cached tags that is valid, or raises with why none is."""
    from canarchy_skills.security import sshsig

    reasons = []
    for signed in _signed_objects(backend, commit):
        try:
            return Signature(signed.kind, sshsig.verify(signed, signers), is_checked=True)
        except SignatureError as error:
            reasons.append(str(error))
    if reasons:
        raise SignatureError("; ".join(reasons))
    tag = f"the tag {commit.tag}" if commit.tag else "a tag that names it"
    raise SignatureError(f"neither the commit {short(commit.revision)} nor {tag} has an SSH signature")


def _signed_objects(backend: GitBackend, commit: _Commit) -> list[SignedObject]:
    """Returns those of the skill's commit, and of the cached tags that named it, that have an SSH signature."""
    candidates = [SignedObject.of_commit(backend.commit(commit.revision).data, commit.revision)]
    for tag in backend.tags(commit.revision):
        if _is_named_by(commit, name_in_tag(tag.data)):
            candidates.append(SignedObject.of_tag(tag.data))
    return [signed for signed in candidates if signed]


def _is_named_by(commit: _Commit, tag_name: str) -> bool:
    """Whether a tag of the skill's commit is what was asked for. A pin has no name, so any such tag vouches for it."""
    requested = commit.requested
    if not requested:
        return False
    if requested.is_exact or requested.abbreviates(commit.revision):
        return True
    if is_range(requested):
        return commit.tag == tag_name
    return requested.text.removeprefix(TAGS) == tag_name
