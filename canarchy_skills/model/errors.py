"""The one exception that this package raises, and the codes that it carries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NamedTuple

from canarchy_skills.model.text import redact


class Code(StrEnum):
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    MANIFEST_INVALID = "SKILL_MANIFEST_INVALID"
    SCHEMA_UNSUPPORTED = "SKILL_SCHEMA_UNSUPPORTED"
    ENTRY_UNSUPPORTED = "SKILL_ENTRY_UNSUPPORTED"
    PROVIDER_NOT_FOUND = "SKILL_PROVIDER_NOT_FOUND"
    NOT_FOUND = "SKILL_NOT_FOUND"
    REVISION_NOT_FOUND = "SKILL_REVISION_NOT_FOUND"
    AMBIGUOUS = "SKILL_AMBIGUOUS"
    CACHE_MISS = "SKILL_CACHE_MISS"
    FETCH_FAILED = "SKILL_FETCH_FAILED"
    AUTH_FAILED = "SKILL_AUTH_FAILED"
    INTEGRITY_MISMATCH = "SKILL_INTEGRITY_MISMATCH"
    UNSAFE = "SKILL_UNSAFE"
    LIMIT_EXCEEDED = "SKILL_LIMIT_EXCEEDED"
    CONFIG_INVALID = "SKILL_CONFIG_INVALID"
    IO_FAILED = "SKILL_IO_FAILED"
    CONFLICT = "SKILL_CONFLICT"
    LOCK_STALE = "SKILL_LOCK_STALE"
    DEPENDENCY_MISSING = "SKILL_DEPENDENCY_MISSING"
    CONFIRMATION_REQUIRED = "SKILL_CONFIRMATION_REQUIRED"
    NOT_INSTALLED = "SKILL_NOT_INSTALLED"
    DISABLED = "SKILL_DISABLED"
    INTERNAL_ERROR = "SKILL_INTERNAL_ERROR"


class Fault(NamedTuple):
    """One thing that is wrong, and what to do about it."""

    code: str
    message: str
    hint: str
    detail: Mapping[str, Any]


class SkillError(Exception):
    """One or more faults. `code`, `message`, `hint` and `detail` are those of the first."""

    def __init__(self, code: str, message: str, hint: str, **detail: Any) -> None:
        self.code, self.message, self.hint, self.detail = code, redact(message), redact(hint), detail
        self.faults: tuple[Fault, ...] = (Fault(code, self.message, self.hint, detail),)
        super().__init__(self.message)

    @classmethod
    def of(cls, faults: Iterable[Fault]) -> SkillError:
        first, *rest = faults
        error = cls(first.code, first.message, first.hint, **first.detail)
        error.faults += tuple(rest)
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.faults,)

    def with_hint(self, hint: str) -> SkillError:
        """The same error, with `hint` before its own."""
        return self.of([self.faults[0]._replace(hint=f"{hint} {self.hint}"), *self.faults[1:]])


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or nothing. It ends in a space, to lead a hint."""
    from difflib import get_close_matches

    word, known = word.casefold(), set(known)
    # Two swapped letters leave too little of a short name for difflib.
    swapped = {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(min(len(word), 16) - 1)}
    nearest = get_close_matches(word, known, n=3, cutoff=0.7) or sorted(swapped & known)
    return f"Did you mean {' or '.join(nearest)}? " if nearest else ""


@contextmanager
def disk_errors() -> Iterator[None]:
    """Give the operating system's refusals our code."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        path = str(error.filename2 or error.filename or "")
        raise SkillError(
            Code.IO_FAILED,
            f"{error.strerror or error}: {path}" if path else str(error.strerror or error),
            "Check that the disk has room, and that you may read and write there.",
            **({"path": path} if path else {}),
        ) from error
