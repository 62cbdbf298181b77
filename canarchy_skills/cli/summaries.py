"""Sums up like warnings and like errors for a person. `--json` has each of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import TypeVar

from canarchy_skills.model.errors import Fault
from canarchy_skills.model.warnings import NAMES, KindedWarning, MessageKind
from canarchy_skills.model.wording import first_few, shell_word

T = TypeVar("T")

_MOST_ALIKE = 3
_MOST_WITH_ONE_CODE = 3
_MOST_WARNINGS = 5
_MOST_SEVERE_NAMED = 20
_WIDEST_NAMES = 50
_OTHERS = MessageKind("skills have other errors with this code")


def summed_warnings(warnings: Sequence[KindedWarning]) -> list[str]:
    """Returns one line for each kind that has many warnings. If that leaves a long list, two count as many."""
    lines = list(_warning_lines(warnings, _MOST_ALIKE))
    return lines if len(lines) <= _MOST_WARNINGS else list(_warning_lines(warnings, 1))


def _warning_lines(warnings: Iterable[KindedWarning], most_alike: int) -> Iterator[str]:
    for alike in _grouped(warnings, lambda warning: warning.kind):
        texts = list(dict.fromkeys(warning.brief or warning.text for warning in alike))
        if len(texts) > most_alike:
            yield " ".join(_summary(alike[0].kind, texts, [warning.subject for warning in alike])).rstrip()
        else:
            yield from texts


def summed_faults(faults: Iterable[Fault]) -> Iterator[Fault]:
    """Yields a few faults of each code, of which each may stand for many. Those with no kind are alike by hint."""
    for same_code in _grouped(faults, lambda fault: fault.code):
        groups = _grouped(same_code, lambda fault: fault.kind or fault.hint)
        yield from _commonest([fault for alike in groups for fault in _summed(alike)])


def _summed(alike: list[Fault]) -> list[Fault]:
    """Returns one fault for many. With no kind to say what they have in common, it takes many skills too."""
    first = alike[0]
    most = 1 if first.kind and first.kind.is_severe else _MOST_ALIKE  # The summary of severe ones names their skills.
    if len(alike) > most and (first.kind or len(_names(alike)) > most):
        return [_as_one(alike, first.kind or MessageKind("", first.hint))]
    return alike


def _commonest(faults: list[Fault]) -> list[Fault]:
    """Returns the faults that are about the most skills, and one for the rest. A short list is kept whole."""
    commonest_first = sorted(faults, key=lambda fault: len(fault.names), reverse=True)
    rest = commonest_first[_MOST_WITH_ONE_CODE:]
    if len(rest) > _MOST_ALIKE and len(_names(rest)) > _MOST_ALIKE:
        return [*commonest_first[:_MOST_WITH_ONE_CODE], _as_one(rest, _OTHERS)]
    return faults


def few_names(names: Sequence[str], widest: int = _WIDEST_NAMES) -> str:
    """Returns the first names and a count of the others. Long names get fewer places."""
    fitting = sum(total <= widest for total in accumulate(map(len, names[:_MOST_ALIKE])))
    return first_few(names, max(fitting, 1))


def _as_one(faults: Sequence[Fault], kind: MessageKind) -> Fault:
    names = _names(faults)
    message, hint = _summary(kind, [fault.message for fault in faults], names)
    return Fault(faults[0].code, message, hint, {}, names=names)


def _names(faults: Iterable[Fault]) -> list[str]:
    """Returns the skills, or else the files, that these faults are about."""
    names = (name for fault in faults for name in fault.names or [fault.detail.get("path") or fault.subject])
    return list(dict.fromkeys(filter(None, names)))


def _summary(kind: MessageKind, texts: Sequence[str], subjects: Iterable[str]) -> tuple[str, str]:
    """Returns the message and the hint that stand for these messages."""
    names = list(dict.fromkeys(filter(None, subjects)))
    listed = partial(first_few, most=_MOST_SEVERE_NAMED) if kind.is_severe else few_names
    if kind.summary and len(names) > 1:
        message = f"{len(names):,} {kind.summary}: {listed(names)}."
    elif len(names) > 1:
        message = f"{texts[0]} The same goes for {listed(names[1:])}."
    else:
        message = f"{texts[0]} {len(texts) - 1:,} more are like it."
    return message, kind.hint.replace(NAMES, " ".join(map(shell_word, names)))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups.values()
