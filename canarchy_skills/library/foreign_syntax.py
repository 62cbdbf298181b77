"""Hints for a reference that failed because it is written for another tool, such as `npx skills` or Claude Code."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from canarchy_skills.library.operation import Operation
from canarchy_skills.library.revisions import RevisionResolver
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference, format_reference
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.spellings import is_surely_a_revision
from canarchy_skills.model.text.wording import command_hint

_UNREACHABLE = (Code.NOT_FOUND, Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS)
# `npx skills` has these built in.
_ALIASES = {
    "github:coinbase/agentWallet": "coinbase/agentic-wallet-skills",
    "github:vercel-labs/vercel-skills": "vercel-labs/agent-skills",
}


def with_syntax_hint(operation: Operation, error: SkillError, refs: Sequence[Reference]) -> SkillError:
    """Returns the error, with a hint if one of `refs` seems to be spelled for another tool."""
    for ref in refs:
        hint = (
            _folder_without_dot(error, ref)
            or _gitlab_prefix(error, ref)
            or _host_alias(error, ref)
            or _ssh_without_colon(ref)
            or _alias(error, ref)
            or _provider_before_slash(error, ref, operation.settings.providers)
            or _revision_after_hash(error, ref, operation.revisions)
            or _skill_after_at(error, ref)
            or _marketplace_after_at(error, ref, operation)
            or _site_under_a_path(error, ref)
        )
        if hint:
            return error.with_hint(hint)
    return error


def _folder_without_dot(error: SkillError, ref: Reference) -> str | None:
    is_local = ref.source is not None and bool(ref.source.path)
    if error.code in _UNREACHABLE and not is_local and os.path.exists(ref.text):
        return f"For the folder here, write ./{ref.text}."
    return None


def _gitlab_prefix(error: SkillError, ref: Reference) -> str | None:
    """`gitlab:GROUP/REPO[#REV[@SKILL]]`"""
    match = re.fullmatch(r"gitlab:([^#]+/[^#]+)(?:#([^@]*)@?(.*))?", ref.text)
    if not match or error.code != Code.PROVIDER_NOT_FOUND:
        return None
    repository, rev, skill = match.groups()
    return f"For the repository on GitLab, write {format_reference(f'https://gitlab.com/{repository}', skill, rev)}."


def _host_alias(error: SkillError, ref: Reference) -> str | None:
    """`ALIAS:GROUP/REPO[#SKILL][@REV]`, as `git clone` takes it."""
    match = re.fullmatch(r"(([\w-]+):[^:#@]+/[^:#@/]+)([#@].*)?", ref.text)
    if not match or error.code != Code.PROVIDER_NOT_FOUND or ref.provider is None:
        return None
    address, alias, rest = match.groups(default="")
    return f"If {alias} is an alias in your SSH or Git config, write {address}.git{rest}."


def _ssh_without_colon(ref: Reference) -> str | None:
    """`git@HOST/GROUP/REPO`"""
    match = re.fullmatch(r"(git@[\w.-]+)/(.+)", ref.text)
    return f"An SSH address has a colon after its host: {match[1]}:{match[2]}." if match and not ref.source else None


def _alias(error: SkillError, ref: Reference) -> str | None:
    if error.code in _UNREACHABLE and ref.source and ref.source.address in _ALIASES:
        return f"`npx skills` takes that name to mean {_ALIASES[ref.source.address]}."
    return None


def _provider_before_slash(error: SkillError, ref: Reference, providers: Collection[str]) -> str | None:
    """`PROVIDER/SKILL[@REV]`"""
    match = re.fullmatch(r"([\w-]+)/([\w.-]+(?:@.+)?)", ref.text)
    if not match or not ref.source or match[1].lower() not in providers:
        return None
    has_no_repository = error.code in (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.CACHE_MISS)
    if not has_no_repository or not (ref.source.address in error.message or ref.text in error.message):
        return None
    return f"For a skill of the provider {match[1]}, write {match[1]}:{match[2]}."


def _revision_after_hash(error: SkillError, ref: Reference, revisions: RevisionResolver) -> str | None:
    """`SOURCE[/FOLDER]#REV[@SKILL|:PATH]`. It is also how we spell a skill, so the host is asked for that ref."""
    if error.code not in (Code.NOT_FOUND, Code.REVISION_NOT_FOUND) or "#" not in ref.text:
        return None
    if not ref.source or ref.source.kind != "git" or not ref.skill or (ref.rev and ref.rev.is_exact):
        return None
    folder, _, fragment = ref.skill.rpartition("#")
    rev, _, skill = fragment.replace(":", "@", 1).partition("@")
    if ref.rev:
        skill = ref.rev.text
    if rev not in error.message and not (skill and skill in error.message):  # Another of the references has failed.
        return None
    try:
        revisions.resolve(ref.source, Revision.parse(rev))
    except SkillError:
        return None
    ours = format_reference(ref.source.address, skill or folder, rev)
    return f"# names a skill, and @ a revision. Write {ours}."


def _skill_after_at(error: SkillError, ref: Reference) -> str | None:
    """`OWNER/REPO@SKILL`"""
    match = re.fullmatch(r"(?:github:)?([\w-]+/[\w.-]+)@([\w.:-]+)", ref.text)
    if not match or error.code not in (*_UNREACHABLE, Code.REVISION_NOT_FOUND):
        return None
    repository, word = match.groups()
    if is_surely_a_revision(word):
        return None
    return f"@ names a revision. For a skill, write {repository}:{slug(word)}."


def _marketplace_after_at(error: SkillError, ref: Reference, operation: Operation) -> str | None:
    """`PLUGIN@MARKETPLACE`"""
    match = re.fullmatch(r"(\w[\w.-]*)@([\w./-]+)", ref.text)
    if not match or error.code not in (*_UNREACHABLE, Code.REVISION_NOT_FOUND, Code.AMBIGUOUS, Code.INVALID_ARGUMENTS):
        return None
    plugin, marketplace = match.groups()
    if Revision.of(marketplace).may_be_commit or re.match(r"v?\d|(main|master)$", marketplace):
        return None
    from canarchy_skills.library import marketplace_names  # It brings the formats.

    arguments = marketplace_names.arguments_for(operation, plugin, marketplace)
    if arguments:
        return f"@ names a revision. For {plugin} from {marketplace}, run {command_hint('add', *arguments)}."
    command = command_hint("add", "OWNER/REPO", "--plugin", plugin)
    return f"@ names a revision. If {marketplace} is a marketplace, name its repository: {command}."


def _site_under_a_path(error: SkillError, ref: Reference) -> str | None:
    """`https://HOST/PATH`, where a site has its index under that path, or the address is a download's."""
    if error.code not in (Code.NOT_FOUND, Code.FETCH_FAILED) or not ref.source or ref.source.kind != "git":
        return None
    address = ref.source.address
    is_plain = address.startswith(("http://", "https://")) and not address.endswith(".git") and not ref.tail
    has_no_repository = error.detail.get("status") == 404 or "Git's protocol" in error.message
    if not is_plain or not has_no_repository or address not in error.message:
        return None
    site = urlsplit(address)._replace(path="").geturl()
    return (
        f"If it is no repository: for a site's skills, write catalog+{address}/.well-known or {site}, "
        f"and for a download, archive+{address}."
    )
