"""The library's errors, which name what the user typed. The layers below can name only sources."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from canarchy_skills.model.errors import AmbiguousRevision, Code, OfflineError, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.reference import Reference
from canarchy_skills.model.source import escape
from canarchy_skills.model.text.wording import command_hint

_MOST_CHOICES_SHOWN = 10


@contextmanager
def asking_for(*refs: Reference) -> Iterator[None]:
    """Names `refs` in an offline miss that the block raises, and among the choices for an ambiguous revision."""
    try:
        yield
    except OfflineError as error:
        others = f" and {len(refs) - 1} more from that source" if len(refs) > 1 else ""
        raise error.reworded(f"The cache does not have {refs[0].text}{others}, and we are offline.") from None
    except AmbiguousRevision as error:
        ref = refs[0]
        if not ref.skill or ref.tail:
            raise
        choices = [f"{_before_skill(ref)}{escape(ref.skill)}@{rev}" for rev in error.revisions]
        raise error.with_detail(choices=choices) from None


def _before_skill(ref: Reference) -> str:
    if ref.source:
        return f"{ref.source.address}#"
    return f"{ref.provider}:" if ref.provider else ""


def ambiguous_error(word: str, choices: list[str], provider: str | None = None) -> SkillError:
    lines = ["Name one:", *choices[:_MOST_CHOICES_SHOWN]]
    if len(choices) > _MOST_CHOICES_SHOWN:
        search = command_hint("search", "--provider", provider) if provider else command_hint("search", slug(word))
        lines.append(f"and {len(choices) - _MOST_CHOICES_SHOWN} more: see {search}, or add --json")
    return SkillError(Code.AMBIGUOUS, f"{word} could mean {len(choices)} skills.", "\n  ".join(lines), choices=choices)


def mismatch_error(subject: str, promise: str, expected: str | None, actual: str | None) -> SkillError:
    """Returns the error for bytes whose hash is not the one that `promise` gave."""
    return SkillError(
        Code.INTEGRITY_MISMATCH,
        f"{subject} differs from {promise}: its SHA-256 is {actual}, not {expected}.",
        "The source has changed, or the expected hash was altered. Find out which before you trust either.",
        expected=expected,
        actual=actual,
    )


def local_source_error(subject: str, referrer: str) -> SkillError:
    """Returns the error for a remote catalog, marketplace or repository that names a source on this machine."""
    message = f"{subject}, which is on this machine."
    return SkillError(Code.UNSAFE, message, f"A remote {referrer} may name only remote sources.")
