"""Text that is not ours: how it is decoded, kept free of secrets, and made safe to show."""

from __future__ import annotations

import re

# These patterns stay strings: most runs use few of them, and `re` compiles each on first use.
# They read hostile text, so no part of them may scan the same characters again for each place that it starts.
_SECRET_WORD = (
    r"token|secret|passw|passcode|passphrase|pwd|credential|signature|hmac|auth(?!ors?=)|jwt|ticket|session"
    r"|(?:api|access)[_-]?key|key(?==)"
)
_SECRET_NAME = r"sig|pass|pw|code|sas|sid|otp|x-(?:amz|goog)-[\w-]++"
SECRET_PARAMETER = rf"(?=[\w.-]++=)(?i:[\w.-]*?(?:{_SECRET_WORD})[\w.-]*+|{_SECRET_NAME})="
_PORT = r"\d++[.,:;)'`]*+(?:[/#?\s]|$)"
# A password that was not percent-encoded may hold any character, so it runs to the last `@` before a path.
_PASSWORD = rf":(?!{_PORT})(?:(?!://)[^\n@])*+@(?:[^\s/#@]*+@)*+"
_LOGIN = rf"(?i)((?:ssh)?://)(?:([^\s/:@#?\[]*+){_PASSWORD}|([^\s/#?]*)@)"
_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,4}\U000e007f"
_HIDDEN = f"({_FLAG})|[\U000e0000-\U000e007f\u202d\u202e]"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def decode(data: bytes) -> str:
    """UTF-8, with or without a BOM, and with any line ends. Raises `UnicodeDecodeError`."""
    text = data.decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_text(data: bytes) -> str | None:
    """The text of a file, or None for a binary one."""
    try:
        # Real prose has had a stray NUL in it. Half of UTF-16 is NULs.
        return None if data.count(b"\0") * 100 > len(data) else decode(data)
    except UnicodeDecodeError:
        return None


def redact(text: str) -> str:
    """`text` without the logins and tokens of the addresses in it. An SSH user's name is no secret."""
    if "://" not in text:
        return text

    def without_login(match: re.Match[str]) -> str:
        user = (match[2] or match[3] or "").partition(":")[0]
        return f"{match[1]}{user}@" if user and match[1].lower() == "ssh://" else match[1]

    text = re.sub(_LOGIN, without_login, text)
    return re.sub(rf"(?<=[?&])({SECRET_PARAMETER})[^\s&#]*", r"\1***", text) if "=" in text else text


def hidden_line(text: str) -> int | None:
    """The first line with characters that a model reads and a person does not see."""
    for match in () if text.isascii() else re.finditer(_HIDDEN, text):
        if not match[1]:
            return text.count("\n", 0, match.start()) + 1
    return None


def without_hidden(text: str) -> str:
    return text if text.isascii() else re.sub(_HIDDEN, r"\1", text)


def printable(text: str) -> str:
    """`text` with each character that a terminal would obey, or would hide, spelled out."""

    def spell(match: re.Match[str]) -> str:
        return match[1] or match[0].encode("unicode_escape").decode()

    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return re.sub(f"{_HIDDEN}|{_CONTROL}", spell, text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(text.split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: float) -> str:
    """A number of bytes, as people read it."""
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.3g} {unit}" if count < 100 else f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.3g} GiB"
