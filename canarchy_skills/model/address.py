"""Remote addresses: their parts, GitHub's hosts, and the redaction of their secrets."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import urlsplit

WEB_SCHEMES = ("https", "http")
_DEFAULT_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418}
_SSH_ALIASES = ("git+ssh", "ssh+git")
# Git's `helper::address` is none of these.
_SCP_FORMS = (
    r"\[(?:(?P<user>[^:/\]]+)@)?(?P<host>[^@:/\]]+):(?P<port>\d+)\]:(?!//|:)(?P<path>.*)",
    r"(?:(?P<user>[^:/]+)@)?\[(?P<host>[0-9A-Fa-f:.]+)\]:(?!//|:)(?P<path>.*)",
    r"(?:(?P<user>[^:/]+)@)?(?P<host>[^@:/]+):(?!//|:)(?P<path>.*)",
)


class Address(NamedTuple):
    """A remote address, without any password or query."""

    scheme: str
    user: str
    host: str
    port: int | None
    path: str
    is_url: bool
    """Whether `user` and `path` are percent-encoded. In scp's form they are literal."""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Reads a URL, `[USER@]HOST:PATH`, `[USER@][IPv6]:PATH` or `[HOST:PORT]:PATH`. Returns None for other text."""
        try:
            url = urlsplit(text)
            port = url.port
        except ValueError:
            return None
        scheme = "ssh" if url.scheme in _SSH_ALIASES else url.scheme
        if scheme in _DEFAULT_PORTS and url.hostname:
            return cls(scheme, url.username or "", url.hostname, port, url.path, is_url=True)
        for form in _SCP_FORMS:
            if match := re.fullmatch(form, text):
                parts = match.groupdict("")
                port = int(parts["port"]) if "port" in parts else None
                return cls("ssh", parts["user"], parts["host"], port, parts["path"], is_url=False)
        return None

    @property
    def custom_port(self) -> int | None:
        """The port, unless it is the scheme's default."""
        return None if self.port == _DEFAULT_PORTS[self.scheme] else self.port

    @property
    def origin(self) -> str:
        """`SCHEME://HOST[:PORT]`, in lower case and without a default port."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.custom_port is None else f":{self.custom_port}"
        return f"{self.scheme}://{host.lower()}{port}"


@lru_cache(maxsize=64)  # Each step asks again for each skill.
def origin_of(text: str) -> str | None:
    """Returns the origin of a remote address. Any other text has none."""
    address = Address.parse(text)
    return address.origin if address else None


GITHUB = "github.com"
GITHUB_ORIGIN = f"https://{GITHUB}"
GITHUB_API = "api.github.com"
GITHUB_CODELOAD = "codeload.github.com"
GITHUB_GIST = "gist.github.com"
GITHUB_OBJECTS = "objects.githubusercontent.com"
GITHUB_RAW = "raw.githubusercontent.com"

GITHUB_PAGE_HOSTS = (GITHUB, f"www.{GITHUB}")
GITHUB_CREDENTIAL_HOSTS = (GITHUB_RAW, GITHUB_CODELOAD, GITHUB_API)
"""These serve a private repository's files and archives, with the credentials of `GITHUB`."""
GITHUB_PREFIXES = {
    GITHUB_RAW: "",
    GITHUB_CODELOAD: "",
    GITHUB_API: "/repos",
    "raw.github.com": "",
    "ssh.github.com": "",
    "media.githubusercontent.com": "/media",
}
"""The other hosts that serve the repositories of `GITHUB`, and what each puts before `/OWNER/REPO`."""


# These patterns stay strings: most runs use few of them, and `re` compiles each on first use.
# They read hostile text, so no part of them may scan the same characters again for each place that it starts.
_SECRET_WORD = (
    r"token|secret|passw|passcode|passphrase|pwd|credential|signature|hmac|auth(?!ors?=)|jwt|ticket|session"
    r"|(?:api|access)[_-]?key|key(?==)"
)
_SECRET_NAME = r"sig|pass|pw|code|sas|sid|otp|x-(?:amz|goog)-[\w-]++"
SECRET_PARAMETER = rf"(?=[\w.-]++=)(?i:[\w.-]*?(?:{_SECRET_WORD})[\w.-]*+|{_SECRET_NAME})="
_PORT = r"\d++[.,:;)'`]*+(?:[/#?\s]|$)"
# A password that was not percent-encoded may contain any character, so it runs to the last `@` before a path.
_PASSWORD = rf":(?!{_PORT})(?:(?!://)[^\n@])*+@(?:[^\s/#@]*+@)*+"
_USERINFO = rf"(?i)((?:ssh)?://)(?:([^\s/:@#?\[]*+){_PASSWORD}|([^\s/#?]*)@)"
# `mailto:`, and SSH addresses with a branch: `HOST:REPO.git@REV`, `HOST.NAME:REPO@A/B` and `GIT.HOST.NAME:REPO@A.B`.
_NO_USER = r"mailto:|[^:]+:[^@]+\.git@|[\w-]+\.[\w.-]+:[^@]+@[\w-]+/|(?:[\w-]+\.){2}[\w.-]+:[^@]+@[\w.-]+$"
# With no port or path after it, only a host's own form tells it from a branch or a version.
_HOST = r"[\w.-]+(?::\d+|(?::\d+)?/\S*)|(?:[\w.-]+\.[A-Za-z]{2,}|\d+(?:\.\d+){3}|localhost)(?:[?#]\S*)?"


def redact(text: str) -> str:
    """Returns `text` without the credentials and tokens in the addresses in it."""
    if "://" not in text and "?" not in text:  # An address with a query may be typed without its scheme.
        return text
    if "@" in text:
        text = re.sub(_USERINFO, _without_userinfo, text)
    if "=" not in text:
        return text
    return re.sub(rf"(?<=[?&])({SECRET_PARAMETER})[^\s&#]*", r"\1***", text)


def _without_userinfo(match: re.Match[str]) -> str:
    """Returns what stays of a match of `_USERINFO`. An SSH user's name is no secret."""
    scheme, user_before_password, userinfo = match.groups("")
    user = (user_before_password or userinfo).partition(":")[0]
    if user and scheme.lower() == "ssh://":
        return f"{scheme}{user}@"
    return scheme


def bare_user(text: str) -> str | None:
    """Returns the user of `USER:PASSWORD@HOST[/PATH]`. `redact` cannot tell that from `PROVIDER:SKILL@BRANCH`."""
    # With a space in it, the query of `_HOST` would be scanned again for each `@`.
    if "@" not in text or "://" in text or re.search(r"\s", text) or re.match(_NO_USER, text):
        return None
    match = re.fullmatch(rf"([\w.%+-]{{2,}}):[^/#]+@(?:{_HOST})", text)
    return match[1] if match else None


def is_ssh(url: str) -> bool:
    """Whether `url` has an SSH scheme, or is written as scp does."""
    address = Address.parse(url)
    return address is not None and address.scheme == "ssh"
