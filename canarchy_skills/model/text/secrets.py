"""Finds the logins and tokens in addresses, so that no message or stored file has one."""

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


def redact(text: str) -> str:
    """Returns `text` without the logins and tokens of the addresses in it."""
    if "://" not in text:
        return text
    if "@" in text:
        text = re.sub(_LOGIN, _without_login, text)
    if "=" not in text:
        return text
    return re.sub(rf"(?<=[?&])({SECRET_PARAMETER})[^\s&#]*", r"\1***", text)


def _without_login(match: re.Match[str]) -> str:
    """Returns what stays of a match of `_LOGIN`. An SSH user's name is no secret."""
    scheme, user_before_password, whole_login = match.groups("")
    user = (user_before_password or whole_login).partition(":")[0]
    if user and scheme.lower() == "ssh://":
        return f"{scheme}{user}@"
    return scheme
