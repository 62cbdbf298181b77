"""The library's errors, which name what the user typed. The layers below can name only sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from canarchy_skills.model.errors import AmbiguousRevision, Code, OfflineError, SkillError, disk_errors
from canarchy_skills.model.paths import slug
from canarchy_skills.model.source import escape
from canarchy_skills.model.wording import command_hint
from canarchy_skills.references.reference import Reference

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")

_MOST_CHOICES_SHOWN = 10


class Failures(dict[K, SkillError]):
    """The error of each item of a batch that has failed. The batch goes on with the others."""

    @contextmanager
    def catching(self, key: K) -> Iterator[None]:
        """Records an error in the block as this item's."""
        try:
            with disk_errors():
                yield
        except SkillError as error:
            self[key] = error

    def map(self, step: Callable[[T], R], items: Mapping[K, T]) -> dict[K, R]:
        """Returns what `step` gives for each item, without the items for which it fails."""
        results = {}
        for key, item in items.items():
            with self.catching(key):
                results[key] = step(item)
        return results


class AmbiguousName(SkillError):
    """A reference may mean several skills. Each of `choices` is a reference to one of them."""

    def __init__(self, message: str, hint: str, choices: list[str]) -> None:
        super().__init__(Code.AMBIGUOUS, message, hint, choices=choices)
        self.choices = choices


def in_terms_of(ref: Reference, error: SkillError) -> SkillError:
    """Returns the error with `ref` named in an offline miss, and among the choices for an ambiguous revision."""
    if isinstance(error, OfflineError):
        return error.reworded(f"The cache does not have {ref.text}, and we are offline.")
    if isinstance(error, AmbiguousRevision) and ref.skill and not ref.tail:
        return error.with_detail(choices=[f"{_before_skill(ref)}{escape(ref.skill)}@{rev}" for rev in error.revisions])
    return error


def _before_skill(ref: Reference) -> str:
    if ref.source:
        return f"{ref.source.address}#"
    return f"{ref.provider}:" if ref.provider else ""


def ambiguous_error(word: str, choices: list[str], provider: str | None = None) -> SkillError:
    lines = ["Name one:", *choices[:_MOST_CHOICES_SHOWN]]
    if len(choices) > _MOST_CHOICES_SHOWN:
        search = command_hint("search", "--provider", provider) if provider else command_hint("search", slug(word))
        lines.append(f"and {len(choices) - _MOST_CHOICES_SHOWN} more: see {search}, or add --json")
    return AmbiguousName(f"{word} could mean {len(choices)} skills.", "\n  ".join(lines), choices)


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
