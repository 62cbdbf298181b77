"""The parts of a remote address, written as a URL or as scp writes it."""

import re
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


def origin_of(text: str) -> str | None:
    """Returns the origin of a remote address. Any other text has none."""
    address = Address.parse(text)
    return address.origin if address else None
