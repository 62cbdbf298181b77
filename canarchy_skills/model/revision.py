"""What follows the `@` of a reference, parsed once. Where there is none, the source's default is meant."""

import re
from typing import Literal, NamedTuple, Self, TypeGuard

from canarchy_skills.model.errors import Code, SkillError

DIGEST_PREFIX = "sha256:"
BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
# A range starts with an operator, has a wildcard, or has several parts. A lone version is a tag.
_RANGE = (
    r"(?:[~^<>=]+\s*v?(?:\d|\*|[xX]\b)|(?:v?\d[\w.*+-]*|[xX*])(?: |\|\|))[\w.,*+|~^<>=! -]*"
    r"|\*|v?\d+(?:\.\d+)?(?:\.[xX*]){1,2}"
)

RevisionKind = Literal["named", "range", "short-id", "commit", "digest"]


class Revision(NamedTuple):
    """A branch or tag, a range of versions, a short or full commit id, or a skill's digest.

    A "short-id" may be a name as well, as the tag `2024` is, and so may the "range" `1.x`. Only the host can tell.
    """

    kind: RevisionKind
    text: str

    def __str__(self) -> str:
        return self.text

    @classmethod
    def of(cls, text: str) -> Self:
        """Returns the revision that `text` spells. Anything that is no id, digest or range is a name."""
        lower = text.lower()
        if re.fullmatch(f"{DIGEST_PREFIX}[0-9a-f]{{64}}", lower):
            return cls("digest", lower)
        if is_commit_id(lower):
            return cls("commit", lower)
        if re.fullmatch("[0-9a-f]{4,64}", lower):
            return cls("short-id", text)
        if re.fullmatch(_RANGE, text):
            return cls("range", text)
        return cls("named", text)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a revision as a user types it, and refuses a name that Git does not allow."""
        revision = cls.of(text)
        if revision.kind == "named" and (not text or re.search(r"[\s~^:?*\[\\#]|\.\.", text)):
            hint = "After the @ goes a branch, a tag, a range such as ^1.2, or a commit id."
            raise SkillError(Code.INVALID_ARGUMENTS, f"{text!r} is not a revision.", hint)
        return revision

    @property
    def is_exact(self) -> bool:
        """Whether it can only ever mean one thing."""
        return self.kind in ("commit", "digest")

    @property
    def may_be_commit(self) -> bool:
        """Whether it is, or could be, a commit's id."""
        return self.kind in ("commit", "short-id")

    def abbreviates(self, commit: str) -> bool:
        """Whether it is the id `commit`, or the start of it."""
        return self.may_be_commit and commit.startswith(self.text.lower())


def exact_text(rev: Revision | None) -> str | None:
    """The commit id or digest that `rev` is, if it is one."""
    return rev.text if rev and rev.is_exact else None


def is_range(rev: Revision | None) -> TypeGuard[Revision]:
    """Whether `rev` is spelled as a range of versions."""
    return rev is not None and rev.kind == "range"


def parse_digest(text: str) -> str:
    """Reads a SHA-256 as a user types it, and returns it in lower case and without its prefix."""
    digest = text.strip().lower().removeprefix(DIGEST_PREFIX)
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise SkillError(Code.INVALID_ARGUMENTS, f"{text!r} is not a SHA-256.", "Give all 64 hex digits.")
    return digest


def is_commit_id(text: str) -> bool:
    """Whether `text` is a full SHA-1 or SHA-256 id, in lower case."""
    return bool(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", text))


def move_labels(previous: str | None, current: str | None, previous_tag: str | None, tag: str | None) -> list[str]:
    """Names both ends of a pin's move: each by its tag, or else by its short revision. A missing end is empty."""
    if tag and tag == previous_tag and previous != current:  # The tag itself has moved.
        return [f"{tag} ({short(revision or '')})" for revision in (previous, current)]
    return [previous_tag or short(previous or ""), tag or short(current or "")]


def short(revision: str) -> str:
    """The start of a commit id or a digest, for people to read."""
    return revision.removeprefix(DIGEST_PREFIX)[:12]
