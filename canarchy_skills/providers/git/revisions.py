"""Works out which commit a branch, a tag, a short id or a browser's `REV/PATH` means."""

from __future__ import annotations

from collections.abc import Mapping

from canarchy_skills.model.errors import AmbiguousRevision, Code, SkillError, did_you_mean
from canarchy_skills.model.protocols import Resolved
from canarchy_skills.model.revision import Revision, is_commit_id
from canarchy_skills.model.wording import first_few
from canarchy_skills.providers.git.repository import BRANCHES_AND_TAGS, Repository
from canarchy_skills.references.reference import format_reference

_NAMES_IN_A_HINT = 8


def resolve(repository: Repository, address: str, rev: Revision | None, tail: str | None) -> Resolved:
    """Resolves `tail`, which is a browser's `REV/PATH`, or else `rev`, or else the default branch."""
    candidates = _leading_parts(tail) if tail else [str(rev or "HEAD")]
    ref_names = []
    for candidate in candidates:
        ref_names += _ref_names(candidate)
    refs = repository.refs(ref_names)
    requested = _first_with_a_ref(candidates, refs)
    path = tail[len(requested) + 1 :] if tail else None

    matches = {name: refs[name] for name in _ref_names(requested) if name in refs}
    if Revision.of(requested).may_be_commit:  # Even where a ref has that name: anyone who can push could plant one.
        matches |= {commit: commit for commit in sorted(repository.history()) if commit.startswith(requested.lower())}
    if not matches:
        raise _not_found_error(repository, address, requested)
    names = list(matches)
    if len(set(matches.values())) > 1:
        raise _ambiguous_error(address, path, requested, names)
    ref = None if is_commit_id(names[0]) else names[0]
    return Resolved(matches[names[0]], ref, path)


def _leading_parts(tail: str) -> list[str]:
    """`a/b/c`, `a/b` and `a`. A branch's name may have slashes, so any of them could be the revision."""
    parts = tail.split("/")
    fewest = 3 if tail.startswith(BRANCHES_AND_TAGS) else 1  # `refs/heads` is no name on its own.
    return ["/".join(parts[:end]) for end in range(len(parts), fewest - 1, -1)]


def _ref_names(name: str) -> list[str]:
    """The full names of the refs that `name` could mean."""
    if name == "HEAD" or name.startswith("refs/"):
        return [name]
    return [prefix + name for prefix in BRANCHES_AND_TAGS]


def _first_with_a_ref(candidates: list[str], refs: Mapping[str, str]) -> str:
    """The first candidate that names one of `refs`, or else the last, which may be a commit's id."""
    for candidate in candidates:
        if any(name in refs for name in _ref_names(candidate)):
            return candidate
    return candidates[-1]


def _ambiguous_error(address: str, path: str | None, requested: str, names: list[str]) -> SkillError:
    message = f"{requested} names several commits in {address}."
    hint = f"Write one of these after the @: {', '.join(names)}."
    choices = [format_reference(address, path, name) for name in names]
    return AmbiguousRevision(message, hint, choices, names)


def _not_found_error(repository: Repository, address: str, requested: str) -> SkillError:
    short_names = [name.split("/", 2)[2] for name in repository.refs(BRANCHES_AND_TAGS)]
    names = list(dict.fromkeys(short_names))
    overview = f"It has {first_few(names, _NAMES_IN_A_HINT) or 'no commits'}."
    missing = "default branch" if requested == "HEAD" else f"branch, tag or commit {requested}"
    hint = did_you_mean(requested, names) or overview
    return SkillError(Code.REVISION_NOT_FOUND, f"{address} has no {missing}.", hint)
