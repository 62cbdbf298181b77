"""Finds the pins in a text file, whatever its language, and the digests and comments around each.

A pin is known by its end: an `@`, then a full commit id or a digest. Actions, images and packages are pinned that way
too, so it must also name a skill (`SOURCE#PATH`, `OWNER/REPO:SKILL`) or start with `github:`.
"""

import codecs
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import write_atomically
from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.limits import Limits
from canarchy_skills.references.reference import Reference, parse

_LONGEST_PIN = 8192
_REVISION = re.compile(r"@((?:sha256:)?[0-9a-f]{64}|[0-9a-f]{40})(?!\w)", re.IGNORECASE)
_SHORT_COMMIT = re.compile(r"@[0-9a-f]{7,39}(?![\w./-])", re.IGNORECASE)
# A digest that stands alone, and is no part of a pin or a path.
_DIGEST = re.compile(r"(?<!\w)(?<!@sha256:)(?<![@/])[0-9a-f]{64}(?!\w)", re.IGNORECASE)
_QUOTES = "\"'`"
_BEFORE_A_PIN = f"{_QUOTES} \t\r\n\ufeff\u00a0\u2018\u201c\u00ab<>|;,([*"
# A scheme may start anywhere in a word. Any other form starts it, or follows the `=` or `:-` of an assignment.
_START = re.compile(
    r"(?<![\w.+/@])(?:github:|builtin:starter|(?:(?:git|archive)\+)?(?:https?|ssh|git|file)://)"
    r"|(?:^|(?<==)|(?<=:-))(?:[\w.-]++@[\w.-]++:|[\w-]++[/.]|\.{0,2}/|~/|[A-Za-z]:[/\\])"
)
# A line goes on after a backslash, as in a shell, or after a space and PowerShell's backtick or cmd's caret.
_LINE = re.compile(r"(?:(?:\\| [`^])[ \t]*+(?:\r\n|\r|\n)|[^\r\n])++")
# A command ends at `;`, `|`, `&&` or a last `&`. The `&` in an address does not end it.
_COMMAND = re.compile(r"(?:[^;&|]|&(?![&\s]))++")
_RUNS_SKILLS = re.compile(r"\bskills\W+(?:fetch|show|add|audit)\b")
_FETCH_OF_A_LITERAL = re.compile(r"""\bfetch(?:\s+["']?|\(["']|["'], ?["'])[\w./~][^\s$%{]*+(?![$%{])""")


# `--`, `;` and `::` are also code, so they start a comment only before a range or an `@`.
_COMMENT_START = re.compile(r"\s(?:#+|//|<!--|/\*+|<#|(?i:rem)\s|(?:--|;+|::)(?=\s*[~^@]))|(?<=[;)])//")
_NAMED = re.compile(r"(?:@|(?:branch|tag|range|rev|track|follow) ?[:=] ?@?)(\S+)")
_LONE_WORD = re.compile(r"(?:(?:branch|tag|track|follow) )?(\w[\w./+-]*)")
_VERSION = r"v?\d(?:[\w.*+-]*[\w*])?"
_COMPARISON = rf"[~^<>=]{{1,2}} ?{_VERSION}"
_WILDCARD = r"v?\d+(?:\.\d+)?(?:\.[xX*]){1,2}(?!\w)"
_RANGE = re.compile(
    rf"(?<![^\s(`'\"])(?:{_COMPARISON}|{_WILDCARD}|{_VERSION} - {_VERSION}|{_VERSION}(?= ?\|\|))"
    rf"(?:(?:, ?| )(?:{_COMPARISON}|!={_VERSION})| ?\|\| ?(?:{_COMPARISON}|{_VERSION}))*"
)
_QUANTITY = re.compile(r"[~<>=]* ?\d+(?: - \d+)?")


_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Comment(NamedTuple):
    """The revision that a pin's comment seems to name."""

    rev: str
    is_certain: bool
    """False for what may be prose. That counts only if the repository has such a branch, tag or release."""


class Span(NamedTuple):
    """Some of a file's text."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class WrittenPin(NamedTuple):
    """A pin as a file has it."""

    span: Span
    line: int
    comment: Comment | None
    distant_range: str | None
    """A range further up. It may be about something else, so it counts only for a release within it."""
    has_sha256_option: bool
    """Whether its command has `--sha256`, and no other pin."""
    digest: Span | None
    """The value of that option, if it is written out."""

    @property
    def address(self) -> str:
        """Its text without the revision."""
        return self.span.text.rpartition("@")[0]


class PinScan(NamedTuple):
    """The pins and digests that a file has."""

    pins: Sequence[WrittenPin]
    loose_digests: Sequence[Span]
    """The SHA-256 values that no command ties to a reference, such as those of variables."""
    unread_lines: Sequence[int]
    """The lines that seem to pin a skill in a way that cannot be followed, as with a variable or a short commit id."""
    has_variable_sha256: bool
    """Whether any `--sha256` takes its value from a variable."""


class TextFile:
    """A file as it was read, with its pins. Rewriting it changes a few spans, and keeps every other byte."""

    def __init__(self, path: Path, limits: Limits) -> None:
        if not path.is_file():
            raise SkillError(Code.INVALID_ARGUMENTS, f"{path} is not a file.", "Name the files that have pins.")
        limits.check("file_bytes", path.stat().st_size, str(path))
        self.path = path
        self._data = path.read_bytes()
        # Each pair gives back the same bytes. Latin-1 and its like pass as bad UTF-8.
        encoding = _UTF_16.get(self._data[:2])
        self._codec = (encoding, "surrogatepass") if encoding else ("utf-8", "surrogateescape")
        try:
            self._text = self._data.decode(*self._codec)
        except UnicodeDecodeError:
            message = f"{path} starts as UTF-16, and is cut short."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "Save it again.") from None
        self.scan = scan(self._text)

    @disk_errors()
    def rewrite(self, edits: Mapping[Span, str]) -> None:
        """Puts new text in place of each span, in one step. A link stays a link, and owner and mode are kept."""
        pieces = []
        copied_to = 0
        for span in sorted(edits):
            pieces += [self._text[copied_to : span.start], edits[span]]
            copied_to = span.end
        pieces.append(self._text[copied_to:])
        if self.path.read_bytes() != self._data:
            raise SkillError(Code.CONFLICT, f"{self.path} was edited meanwhile.", "Run the command again.")
        write_atomically(self.path, "".join(pieces).encode(*self._codec), durable=True)


def scan(text: str) -> PinScan:
    """Returns the pins and the digests in a file's text."""
    # The pre-commit hook is given every text file, and few have a pin.
    if not _REVISION.search(text) and not _SHORT_COMMIT.search(text):
        return PinScan([], [], [], has_variable_sha256=False)
    pins: list[WrittenPin] = []
    loose_digests = []
    unread_lines = []
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", text))]
    for line, distant_range in _with_ranges_above(text):
        short_commit = _SHORT_COMMIT.search(line.text)
        if short_commit and (_RUNS_SKILLS.search(line.text) or "github:" in line.text):
            unread_lines.append(bisect_right(line_starts, line.start + short_commit.start()))
        if not _REVISION.search(line.text) and not _DIGEST.search(line.text):
            continue
        commands = list(_commands(line))
        pinned_to = max((spans[-1].end for _, spans in commands if spans), default=line.end)
        code, *remarks = _COMMENT_START.split(line.text[pinned_to - line.start :])
        comment_start = pinned_to + len(code)
        beside = _comment_beside(remarks)
        above = _comment_above(_remarks_above(text, line_starts, line.start))
        for command, spans in commands:
            digests = list(_spans(_DIGEST, command))
            has_option = "--sha256" in command.text and len(spans) == 1
            own_digest = _option_value(command, digests) if has_option else None
            if spans or not _is_about_another_reference(command.text):
                loose_digests += [digest for digest in digests if digest != own_digest]
            runs_skills = _RUNS_SKILLS.search(command.text)
            for span in spans:
                number = bisect_right(line_starts, span.start)
                # Of several commands on continued lines, the comment is about the one that it follows.
                is_commented = comment_start <= command.end or bisect_right(line_starts, comment_start) == number
                if _is_pin(span.text) and not _continues_a_variable(text, span):
                    comment = _surest([beside if is_commented else None, above])
                    pins.append(WrittenPin(span, number, comment, distant_range, has_option, own_digest))
                elif runs_skills or _names_a_skill(span.text):
                    unread_lines.append(number)
    return PinScan(pins, loose_digests, unread_lines, bool(re.search(r'--sha256[\s="]+[$%]', text)))


def as_reference(text: str) -> Reference:
    """Parses a pin as a file has it."""
    return parse(_without_variable_credentials(text))


def _without_variable_credentials(text: str) -> str:
    """Returns an address without credentials such as `x:${TOKEN}@`. The user's own credentials then apply."""
    return re.sub(r"(?<=://)[^/@$]*\$[^/@]*@", "", text)


def _spans(pattern: re.Pattern[str], within: Span) -> Iterator[Span]:
    for match in pattern.finditer(within.text):
        yield Span(within.start + match.start(), match[0])


def _commands(line: Span) -> Iterator[tuple[Span, list[Span]]]:
    """Yields each command of a line, with the texts in it that may be pins."""
    candidates = deque(_candidates(line))
    for command in _spans(_COMMAND, line):
        spans = []
        while candidates and candidates[0].end <= command.end:
            spans.append(candidates.popleft())
        yield command, spans


def _candidates(line: Span) -> Iterator[Span]:
    """Yields each text that ends in a full revision, from where its reference starts."""
    previous_end = 0
    for revision in _REVISION.finditer(line.text):
        before = line.text[max(previous_end, revision.start() - _LONGEST_PIN) : revision.start()]
        text = _reference_at_end(before) + revision[0]
        yield Span(line.start + revision.end() - len(text), text)
        previous_end = revision.end()


def _reference_at_end(text: str) -> str:
    """Returns the last word of `text` from where a reference starts. In quotes, it may have spaces."""
    word = _after_last(text, _BEFORE_A_PIN)
    start = _START.search(word)
    reference = word[start.start() :] if start else word
    if re.match(r"[\w+]+:[^#]*#", reference):
        return reference
    quoted = _after_last(text, _QUOTES)
    is_one_argument = quoted != text and _START.match(quoted) and not re.search(r"\s(?:-|#|\w+:|\S*@)", quoted)
    return quoted if is_one_argument and "#" in quoted and not _RUNS_SKILLS.search(quoted) else reference


def _after_last(text: str, characters: str) -> str:
    return text[max(map(text.rfind, characters)) + 1 :]


def _is_pin(text: str) -> bool:
    has_placeholder = re.search(r"[${}]|%\w+%[/#]|%s", _without_variable_credentials(text))
    return bool(_START.match(text)) and _names_a_skill(text) and not has_placeholder


def _continues_a_variable(text: str, span: Span) -> bool:
    """Whether what looks like a path is the rest of an address, as in `"$BASE"/repo.git`."""
    return span.text.startswith("/") and bool(re.search(r'\$\{?\w+\}?"$', text[max(span.start - 64, 0) : span.start]))


def _names_a_skill(text: str) -> bool:
    is_shorthand = re.fullmatch(r"[\w-]+/[\w.-]+:[^@]+@[0-9a-fA-F]+", text)
    return "#" in text[1:] or text.startswith("github:") or bool(is_shorthand)


def _with_ranges_above(text: str) -> Iterator[tuple[Span, str | None]]:
    """Yields each line, with the last range that had a line to itself. That reaches to a blank line after a pin."""
    last_range = None
    has_pin = False
    previous_end = 0
    for line in _spans(_LINE, Span(0, text)):
        if has_pin and (line.text.isspace() or text[previous_end : line.start] not in ("\n", "\r", "\r\n")):
            last_range = None
        yield line, last_range
        previous_end = line.end
        code, *remarks = _COMMENT_START.split(" " + line.text.lstrip("\ufeff"))
        if _REVISION.search(line.text):
            has_pin = True
        elif not code.strip() and (comment := _comment_above(remarks)) and comment.is_certain:
            last_range = comment.rev
            has_pin = False


def _remarks_above(text: str, line_starts: Sequence[int], start: int) -> Iterator[str]:
    """Yields the comments on the lines right above `start`, nearest first. One with a pin or a digest ends them."""
    for number in reversed(range(1, bisect_right(line_starts, start))):
        line = text[line_starts[number - 1] : line_starts[number]]
        code, *remarks = _COMMENT_START.split(" " + line.lstrip("\ufeff"))
        if code.strip() or not remarks or _REVISION.search(line) or _DIGEST.search(line):
            return
        yield from remarks


def _option_value(command: Span, digests: Sequence[Span]) -> Span | None:
    """Returns the digest that follows `--sha256`, also in quotes, in a list or on the next line."""
    option = re.search(r"--sha256[\s=\\^`\"',]*+(?:sha256:)?", command.text)
    value_start = command.start + option.end() if option else None
    return next((digest for digest in digests if digest.start == value_start), None)


def _is_about_another_reference(command: str) -> bool:
    """Whether a command with no pin is a comment, or fetches a reference that is written out."""
    if command.lstrip().startswith(("#", "//")) or _FETCH_OF_A_LITERAL.search(command):
        return True
    return "fetch -" in command and not re.search(r"[${%]", command)


def _comment_beside(remarks: Sequence[str]) -> Comment | None:
    """Returns what the comments at the end of a pin's line name. Here a lone word may be a branch or a tag."""
    words = [_LONE_WORD.fullmatch(_bare(remark)) for remark in remarks]
    comments = [_parse_comment(_bare(remark)) for remark in remarks]
    return _surest([*comments, *(Comment(word[1], is_certain=False) for word in words if word)])


def _comment_above(remarks: Iterable[str]) -> Comment | None:
    """Returns what the comments above a pin's line name. They may be about anything, as `// @ts-ignore` is.

    Only a range that stands alone there, or that leads with `^` or `~`, is certain.
    """
    comments = []
    for text in map(_bare, remarks):
        if comment := _parse_comment(text):
            is_range = text == comment.rev or text.startswith(("^", "~"))
            comments.append(comment._replace(is_certain=comment.is_certain and is_range))
    return _surest(comments)


def _surest(comments: Iterable[Comment | None]) -> Comment | None:
    """Returns the first comment that is certain, or else the first."""
    return max(filter(None, comments), key=lambda comment: comment.is_certain, default=None)


def _bare(remark: str) -> str:
    return re.sub(r"(-->|\*/|#>)$", "", remark.strip()).strip()


def _parse_comment(text: str) -> Comment | None:
    named = _NAMED.match(text)
    rest = text[named.start(1) :] if named else text
    if rest == "*" or _RANGE.fullmatch(rest) or (named and named[1] == rest):
        return Comment(rest, is_certain=True)
    if found := _RANGE.search(rest):
        may_be_prose = found.start() > 0 or _QUANTITY.fullmatch(found[0])  # As in "~5 minutes".
        if not named or found.start() == 0:
            return Comment(found[0], is_certain=not may_be_prose)
    return Comment(named[1].rstrip(".,;:"), is_certain=False) if named else None
