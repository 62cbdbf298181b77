"""`SkillError`, the codes that it carries, and a subclass for each failure that callers act on.

An error's `message` and `detail` are output. To tell errors apart, use their class, their code or their fields.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self, TypeVar

from canarchy_skills.model.address import redact
from canarchy_skills.model.warnings import MessageKind
from canarchy_skills.model.wording import command_hint

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")

HIDDEN_TEXT = "hidden text, which a model reads and a person does not see"


class Code(StrEnum):
    """The kinds of error. Programs match on these values, which docs/reference/errors.md explains."""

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
    POLICY_DENIED = "SKILL_POLICY_DENIED"
    LIMIT_EXCEEDED = "SKILL_LIMIT_EXCEEDED"
    CONFIG_INVALID = "SKILL_CONFIG_INVALID"
    IO_FAILED = "SKILL_IO_FAILED"
    CONFLICT = "SKILL_CONFLICT"
    LOCK_STALE = "SKILL_LOCK_STALE"
    OUTDATED = "SKILL_OUTDATED"
    CHECK_FAILED = "SKILL_CHECK_FAILED"
    DEPENDENCY_MISSING = "SKILL_DEPENDENCY_MISSING"
    CONFIRMATION_REQUIRED = "SKILL_CONFIRMATION_REQUIRED"
    NOT_INSTALLED = "SKILL_NOT_INSTALLED"
    DISABLED = "SKILL_DISABLED"
    INTERNAL_ERROR = "SKILL_INTERNAL_ERROR"


class Problem(NamedTuple):
    """Something wrong in one file. Without a code, it is a warning."""

    code: str | None
    message: str
    hint: str = ""
    field: str | None = None
    line: int = 1
    limit: str | None = None
    path: str = ""
    """Empty until `at` gives it. A parser's results have none, since they are cached by the file's content."""
    summary: str = ""
    """What follows the number of skills that have it, if it has a summary of its own. It is not stored."""

    @classmethod
    def of(cls, error: SkillError) -> Problem:
        """Returns `error` as a problem with a whole file."""
        limit = error.limit if isinstance(error, LimitExceeded) else None
        return cls(error.code, error.message, error.hint, limit=limit)

    def at(self, path: str) -> Problem:
        return self._replace(path=path)

    @property
    def text(self) -> str:
        """The message, after `PATH:LINE:`."""
        return f"{self.path}:{self.line}: {self.message}"

    def fault(self) -> Fault:
        """Returns this problem as a command's error."""
        detail = {"path": self.path, "field": self.field or None, "line": self.line}
        if self.limit:
            detail["limit"] = self.limit
        return Fault(self.code or Code.MANIFEST_INVALID, self.text, self.hint, detail, self)

    def to_json(self) -> list[Any]:
        return [self.code, self.message, self.hint, self.field, self.line, self.limit]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Problem:
        code, message, hint, field, line, limit = stored
        return cls(code=code, message=message, hint=hint, field=field, line=line, limit=limit)


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong, and what to do about it. It is printed as a JSON object, and stored as a row."""

    code: str
    message: str
    hint: str
    detail: Mapping[str, Any]
    problem: Problem | None = field(default=None, repr=False, compare=False)
    """The problem in a file that it reports, if any. It is neither printed nor stored."""
    subject: str = field(default="", repr=False, compare=False)
    """The name that the message starts with, if any, such as a skill's. It is not printed or stored either."""
    names: Sequence[str] = field(default=(), repr=False, compare=False)
    """The skills that it is about. This and `kind` serve only to sum it up with others."""
    kind: MessageKind | None = field(default=None, repr=False, compare=False)
    lacks_consent: bool = field(default=False, repr=False, compare=False)
    """Whether the user's yes would have prevented it."""

    def as_problem(self, path: str) -> Problem:
        """Returns the problem that it reports. If it is about no file, it is put at the top of `path`."""
        if self.problem:
            return self.problem._replace(message=redact(self.problem.message))
        return Problem(self.code, self.message, self.hint, path=path)

    def to_row(self) -> list[Any]:
        return [self.code, self.message, self.hint, self.detail]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Fault:
        code, message, hint, detail = row
        return cls(code, message, hint, detail)


class SkillError(Exception):
    """One or more faults. `code`, `message`, `hint` and `detail` are those of the first."""

    def __init__(self, code: str, message: str, hint: str, **detail: Any) -> None:
        self._set_faults(Fault(code, message, hint, detail))

    def _set_faults(self, first: Fault, *rest: Fault) -> None:
        self.code = first.code
        self.message = redact(first.message)
        self.hint = redact(first.hint)
        self.detail = {key: _redacted(value) for key, value in first.detail.items()}
        self.faults = (replace(first, message=self.message, hint=self.hint, detail=self.detail), *rest)
        super().__init__(self.message)

    @staticmethod
    def of(faults: Iterable[Fault]) -> SkillError:
        """Returns one error for all of `faults`, of which there is at least one."""
        error = SkillError.__new__(SkillError)
        error._set_faults(*faults)
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling and copying would otherwise call `__init__` with the message alone.
        return type(self).__new__, (type(self), self.message), vars(self)

    def amended(
        self,
        message: str = "",
        hint: str = "",
        *,
        subject: str = "",
        detail: Mapping[str, object] | None = None,
        kind: MessageKind | None = None,
        names: Sequence[str] = (),
    ) -> Self:
        """Returns a copy of the same class, with no traceback.

        A new `message` or `hint` replaces that of the first fault, and drops the other faults. Every fault gets
        `detail`, and `subject`: the name of the skill that its message starts with.
        """
        first, *rest = self.faults[:1] if message or hint else self.faults
        if message:
            first = replace(first, message=message, subject="", kind=None)
        first = replace(first, hint=hint or self.hint, kind=kind or first.kind, names=names or first.names)
        faults = with_detail([first, *rest], **detail or {})
        error = copy(self)
        error._set_faults(*(replace(fault, subject=subject or fault.subject) for fault in faults))
        return error

    @property
    def is_package_fault(self) -> bool:
        """Whether one package or manifest is invalid, unsafe or too large. The rest of its source is unaffected."""
        if isinstance(self, LimitExceeded):  # These two are used up by all of a source's packages together.
            return self.limit not in ("source_entries", "source_bytes")
        codes = (Code.MANIFEST_INVALID, Code.UNSAFE, Code.LIMIT_EXCEEDED)
        return isinstance(self, InvalidPackage) or self.code in codes


class PartialFailure(SkillError):
    """Some skills were skipped, and the others were done. `result` is what the call returns for those."""

    def __init__(self, faults: Sequence[Fault], result: Any) -> None:
        self._set_faults(*faults)
        self.result = result


class InvalidPackage(SkillError):
    """A skill's or a plugin's own manifest or files are at fault."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self._set_faults(*faults)


class InvalidPatch(SkillError):
    """A patch file cannot be parsed."""


class HashMismatch(SkillError):
    """Bytes do not have the hash that was promised for them."""


class ConsentRequired(SkillError):
    """The user has not agreed to a change, or to the reading of a source."""

    def __init__(
        self, message: str, hint: str = "Pass --yes to agree.", code: str = Code.CONFIRMATION_REQUIRED, **detail: Any
    ) -> None:
        self._set_faults(Fault(code, message, hint, detail, lacks_consent=True))


class LimitExceeded(SkillError):
    """Something is too large. `limit` is the name of the setting under [limits]."""

    def __init__(self, message: str, hint: str, limit: str) -> None:
        super().__init__(Code.LIMIT_EXCEEDED, message, hint, limit=limit)
        self.limit = limit


class HttpStatusError(SkillError):
    """A host answered with a status that is not a success."""

    def __init__(self, code: str, message: str, hint: str, status: int) -> None:
        super().__init__(code, message, hint, status=status)
        self.status = status


class NotGitServerError(SkillError):
    """A host answered a request for a repository with something else, such as a web page."""


class HostTimeout(SkillError):
    """A host did not answer in time."""


class HostThrottled(SkillError):
    """A host is limiting requests. `retry_after` is how many seconds it asks us to wait, or 0."""

    def __init__(self, message: str, hint: str, retry_after: float) -> None:
        super().__init__(Code.FETCH_FAILED, message, hint)
        self.retry_after = retry_after


class PartUnavailable(SkillError):
    """One object or one plugin cannot be read. Its source does answer, so its other skills can be."""


class OfflineError(SkillError):
    """The cache lacks something from a source, and the network may not be used."""


class AmbiguousRevision(SkillError):
    """A revision names several commits. Each of `revisions` names one of them."""

    def __init__(self, message: str, hint: str, choices: list[str], revisions: list[str]) -> None:
        super().__init__(Code.AMBIGUOUS, message, hint, choices=choices, revisions=revisions)
        self.revisions = revisions


class UnknownRevision(SkillError):
    """A source lacks a branch, a tag or a release. It does have `other`, which `is_near` if that looks like a typo."""

    def __init__(self, message: str, other: str, *, is_near: bool = False) -> None:
        self.other = other
        self.is_near = is_near
        super().__init__(Code.REVISION_NOT_FOUND, message, self.suggesting(other))

    def suggesting(self, text: str) -> str:
        """Returns the hint to use `text`, which names the other revision."""
        return f"Did you mean {text}?" if self.is_near else f"Try {text}."


class AmbiguousName(SkillError):
    """A reference may mean several skills. Each of `choices` is a reference to one of them."""

    def __init__(self, message: str, hint: str, choices: list[str]) -> None:
        super().__init__(Code.AMBIGUOUS, message, hint, choices=choices)
        self.choices = choices


class PluginRenamed(SkillError):
    """A marketplace says that a plugin now has another name."""

    def __init__(self, message: str, hint: str, renamed_to: str) -> None:
        super().__init__(Code.NOT_FOUND, message, hint, renamed_to=renamed_to)
        self.renamed_to = renamed_to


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


def unwrap(result: T | SkillError) -> T:
    """Returns one result of a batch, or raises it if it is an error."""
    if isinstance(result, SkillError):
        raise result
    return result


def hidden_text_error(path: str, line: int, owner: str, pin: str) -> SkillError:
    """Returns the refusal of a file of the skill at `pin`. `owner` follows the file's name, as in "in pdf"."""
    message = (
        f"{path}:{line} {owner} has {HIDDEN_TEXT}. "
        "It is refused without --allow-hidden-text or, for a skill in skills.toml, allow_hidden_text = true."
    )
    return SkillError(Code.UNSAFE, message, f"Run {command_hint('audit', pin)} to see it.", path=path, line=line)


def mismatch_error(subject: str, promise: str, expected: str | None, actual: str | None) -> SkillError:
    """Returns the error for bytes whose hash is not the one that `promise` gave."""
    return HashMismatch(
        Code.INTEGRITY_MISMATCH,
        f"{subject} differs from {promise}: its SHA-256 is {actual}, not {expected}.",
        "Confirm the hash with the publisher before you change it.",
        expected=expected,
        actual=actual,
    ).amended(subject=subject)


def local_source_error(subject: str, referrer: str) -> SkillError:
    """Returns the error for a remote catalog, marketplace or repository that names a source on this machine."""
    message = f"{subject}, which is on this machine."
    return SkillError(Code.UNSAFE, message, f"Ask the {referrer}'s owner to name a remote source there.")


def _redacted(value: Any) -> Any:
    """Returns a value of an error's `detail` without the credentials and tokens in the addresses in it."""
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def with_detail(faults: Iterable[Fault], **detail: object) -> list[Fault]:
    """Returns the faults with more in their `detail`, such as the provider that they are about."""
    return [replace(fault, detail={**fault.detail, **detail}) for fault in faults]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns the hint that names the nearest of `known`, or "" if none is near."""
    names = nearest(word, known)
    return f"Did you mean {' or '.join(names)}?" if names else ""


def nearest(word: str, known: Iterable[str]) -> list[str]:
    """Returns the few of `known` that `word` may be a typo for, the likeliest first."""
    from difflib import get_close_matches

    word = word.casefold()
    names = set(known)
    # Two swapped letters leave too little of a short name for difflib.
    return get_close_matches(word, names, n=3, cutoff=0.7) or sorted(_transpositions(word) & names)


def _transpositions(word: str) -> set[str]:
    """Returns each spelling of `word` with two neighbours among its first 16 letters swapped."""
    positions = range(min(len(word), 16) - 1)
    return {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in positions}


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turns an `OSError` into a `SkillError`. A closed pipe is left to the caller, which ends quietly."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = str(error.strerror or error)
        path = str(error.filename2 or error.filename or "")
        hint = "Check that the disk has room, and that you may read and write there."
        if path:
            raise SkillError(Code.IO_FAILED, f"{reason}: {path}", hint, path=path) from error
        if _is_current_folder_deleted():
            reason = "The current folder has been deleted."
            hint = "Change to a folder that exists."
        raise SkillError(Code.IO_FAILED, reason, hint) from error


def _is_current_folder_deleted() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False
