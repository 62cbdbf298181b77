"""Finds the credentials that a Git user already has: tokens, `.netrc`, credential helpers, askpass and cookies.

A helper is told to `store` only what it gave itself, and never to `erase`: no secret is copied or lost through us.
"""

from __future__ import annotations

import base64
import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx

from canarchy_skills.disk.files import expand_home
from canarchy_skills.gitconfig.settings import Config, credential_settings, expand_path, is_false
from canarchy_skills.model.address import GITHUB, GITHUB_CREDENTIAL_HOSTS, GITHUB_ORIGIN, GITHUB_PREFIXES, origin_of
from canarchy_skills.model.source import host_and_port
from canarchy_skills.net.programs import environment, find_program, may_prompt, output_of, shell_command

_GITHUB_USER = "x-access-token"
_GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_NETRC_STATEMENT = re.compile(
    r"""
      \#[^\n]*
    | macdef\s .*? (?: \n[ \t]*\n | \Z )
    | (?P<key>machine|login|user|password|account) \s+ (?: "(?P<quoted>(?:[^"\\\n]|\\.)*+)" | (?P<plain>\S+) )
    | \S+
    """,
    re.VERBOSE | re.DOTALL,
)
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
_prompt_lock = threading.Lock()  # Sources are read side by side, and a person may be the one to answer.


class Credential(NamedTuple):
    """A user name and a password or token. Neither is shown in a traceback."""

    user: str
    password: str
    scheme: str = ""
    """Such as `Bearer`, for a `password` that is sent as it is. Without one, the pair is sent as `Basic`."""
    confirm: Callable[[], object] | None = None
    """Tells the credential helper that gave it that it was accepted."""

    def __repr__(self) -> str:
        return "Credential(...)"

    @property
    def authorization(self) -> str:
        """The value of the `Authorization` header."""
        if self.scheme:
            return f"{self.scheme} {self.password}"
        pair = f"{self.user}:{self.password}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(pair).decode()}"


class _HelperQuitError(Exception):
    """A helper says that nothing else is to be asked, as when a person has cancelled its dialog."""


class _Token(NamedTuple):
    """A variable that may contain a token, the origin that it is for, and the user name that goes with it."""

    variable: str
    origin: str | None
    user: str


def stored_credentials(
    config: Config, url: str, challenges: Sequence[str], *, quietly: bool, askpass: bool
) -> Iterator[Credential]:
    """Yields the credentials for `url`. Each is looked up only when the one before has been refused.

    `challenges` are the host's `WWW-Authenticate` headers. With `quietly`, helpers are told not to prompt.
    Without `askpass`, that program is not run.
    """
    origin = credential_origin(url)
    host = urlsplit(url).hostname or ""
    yield from _from_variables(origin)
    yield from _from_netrc({host, urlsplit(origin).hostname or ""})
    with suppress(_HelperQuitError):
        yield from _from_helpers(config, url, challenges, quietly)
        # Helpers may know GitHub's credentials under another host than that of `url`, or another path.
        if origin == GITHUB_ORIGIN and (
            host != GITHUB or credential_settings(config, url).flag("credential.usehttppath")
        ):
            yield from _from_helpers(config, _github_clone_url(url), challenges, quietly=True)
        yield from _from_gh(origin)
        if askpass:
            yield from _from_askpass(config, url)


def credential_origin(url: str) -> str:
    """The origin whose credentials serve `url`, as `scheme://host[:port]`."""
    origin = origin_of(url) or ""
    return GITHUB_ORIGIN if origin.removeprefix("https://") in GITHUB_CREDENTIAL_HOSTS else origin


def is_github(origin: str) -> bool:
    """Whether `origin` is GitHub, or the GitHub Enterprise that GH_HOST names."""
    return origin in (GITHUB_ORIGIN, _origin_in("GH_HOST"))


def how_to_authenticate(origin: str) -> str:
    """The simplest way to authenticate to `origin`, as the end of a sentence."""
    address = urlsplit(origin)
    host = address.netloc
    variables = [token.variable for token in _tokens() if token.origin == origin]
    if not variables:
        return f"put credentials for {address.hostname} in ~/.netrc or a Git credential helper"  # .netrc has no ports.
    set_token = f"set {variables[0]} to a token for {host}"
    if not is_github(origin):
        return set_token
    login = "gh auth login" if origin == GITHUB_ORIGIN else f"gh auth login --hostname {host}"
    return f"{set_token}, or use `{login}`"


def askpass_program(config: Config) -> str | None:
    configured = config.text("core.askpass")
    return os.environ.get("GIT_ASKPASS", os.environ.get("SSH_ASKPASS") if configured is None else configured)


def certificate_password(config: Config, certificate: str) -> str:
    """The password of a client certificate's key, or "" if no helper or askpass program has it."""
    question = {"protocol": "cert", "path": certificate}
    for helper in credential_settings(config, f"cert:///{certificate}").values("credential.helper"):
        answer = _run_helper(helper, "get", question)
        if "password" in answer:
            return answer["password"]
    return _ask(config, f"Password for 'cert:///{certificate}': ") or ""


def cookies_for(settings: Config, url: httpx.URL) -> list[str]:
    """Each `name=value` that Git's `http.cookieFile` has for `url`, which is how Gerrit authenticates.

    `http.cookiejar` refuses a file with no Netscape header, which a `.gitcookies` lacks.
    """
    path = settings.path("http.cookiefile")
    cookies = []
    for line in _text_of(path).splitlines() if path else ():
        fields = line.removeprefix("#HttpOnly_").split("\t")
        if len(fields) != 7:
            continue
        domain, has_subdomains, folder, is_secure, expiry, name, value = fields
        domain = domain.lower().removeprefix(".")
        matches_host = url.host == domain or (has_subdomains == "TRUE" and url.host.endswith(f".{domain}"))
        matches_path = f"{url.path}/".startswith(f"{folder.rstrip('/')}/")
        matches_scheme = url.scheme == "https" or is_secure != "TRUE"
        has_expired = expiry.isdecimal() and 0 < float(expiry) < time.time()
        if matches_host and matches_path and matches_scheme and not has_expired:
            cookies.append(f"{name}={value.strip()}")
    return cookies


def _from_variables(origin: str) -> Iterator[Credential]:
    for token in _tokens():
        value = os.environ.get(token.variable, "").strip()
        if value and token.origin == origin:
            yield Credential(token.user, value)


def _from_gh(origin: str) -> Iterator[Credential]:
    """Yields the token that `gh auth login` has stored."""
    program = find_program("gh") if is_github(origin) else None
    if program is None:
        return
    variables = environment()
    for name in (*_GITHUB_VARIABLES, *_ENTERPRISE_VARIABLES):
        variables.pop(name, None)  # `gh` would answer with one of these, which have had their turn.
    words = output_of([program, "auth", "token", "--hostname", urlsplit(origin).netloc], variables).split()
    if len(words) == 1:
        yield Credential(_GITHUB_USER, words[0])


def _tokens() -> list[_Token]:
    """Every variable, in the order that they are tried."""
    tokens = [_Token(variable, GITHUB_ORIGIN, _GITHUB_USER) for variable in _GITHUB_VARIABLES]
    enterprise = _origin_in("GH_HOST")
    if enterprise and enterprise != GITHUB_ORIGIN:
        # These are the variables that `gh` reads for an enterprise in GitHub's cloud, and for one on its own server.
        variables = _GITHUB_VARIABLES if enterprise.endswith(".ghe.com") else _ENTERPRISE_VARIABLES
        tokens += [_Token(variable, enterprise, _GITHUB_USER) for variable in variables]
    tokens.append(_Token("GITLAB_TOKEN", _origin_in("GITLAB_HOST") or "https://gitlab.com", "oauth2"))
    job_origin = _origin_in("CI_SERVER_HOST", os.environ.get("CI_SERVER_PROTOCOL"), os.environ.get("CI_SERVER_PORT"))
    tokens.append(_Token("CI_JOB_TOKEN", job_origin, "gitlab-ci-token"))
    return tokens


def _origin_in(variable: str, scheme: str | None = None, port: str | None = None) -> str | None:
    """The origin of the host in a variable, which may have its scheme. By default that is https."""
    host = os.environ.get(variable, "").strip()
    if host and port:
        host = f"{host}:{port.strip()}"
    return credential_origin(host if "://" in host else f"{scheme or 'https'}://{host}") or None


def _from_netrc(hosts: Collection[str]) -> Iterator[Credential]:
    """Yields the credential of each `.netrc` entry that names one of `hosts`, reading the file as Git's curl does.

    Python's `netrc` refuses the whole file over a comment after a blank line, or a word such as `protocol`. It also
    keeps only one account for a machine, and drops the backslash of `DOMAIN\\user`.
    """
    path = os.environ.get("NETRC") or expand_home("~/.netrc")
    if sys.platform == "win32" and not os.path.exists(path):
        path = expand_home("~/_netrc")
    entries: list[dict[str, str]] = [{}]
    for statement in _NETRC_STATEMENT.finditer(_text_of(path)):
        if statement["key"] == "machine" or statement[0] == "default":
            entries.append({})
        if statement["key"]:
            entries[-1][statement["key"]] = statement["plain"] or re.sub(r"\\(.)", r"\1", statement["quoted"])
    for entry in entries:
        user = entry.get("login") or entry.get("user", "")
        password = entry.get("password", "")
        # The `default` entry names no machine. It would go to any host that a catalog names.
        if "machine" in entry and entry["machine"].lower() in hosts and (user or password):
            yield Credential(user, password)


def _text_of(path: str) -> str:
    """A file's text. As with Git, one that cannot be read is empty."""
    try:
        return Path(path).read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return ""


def _github_clone_url(url: str) -> str:
    """The address under which a helper may know the repository that a URL on GitHub belongs to."""
    parts = urlsplit(url)
    path = parts.path.removeprefix(GITHUB_PREFIXES.get(parts.hostname or "", ""))
    repository = "/".join(path.split("/")[:3])
    return f"{GITHUB_ORIGIN}{repository.removesuffix('.git')}.git"


def _from_helpers(config: Config, url: str, challenges: Sequence[str], quietly: bool) -> Iterator[Credential]:
    """Yields each helper's credential for `url`."""
    settings = credential_settings(config, url)
    parts = urlsplit(url)
    question = {"protocol": parts.scheme, "host": host_and_port(parts), "username": _user(settings, url)}
    if settings.flag("credential.usehttppath"):
        question["path"] = unquote(parts.path).strip("/")
    for helper in dict.fromkeys(settings.values("credential.helper")):
        answer = _run_helper(helper, "get", question, challenges, quietly)
        confirm = partial(_run_helper, helper, "store", question | answer, quietly=True)
        question["username"] = answer.get("username", question["username"])  # One helper may know only the name.
        if answer.get("authtype") and answer.get("credential"):
            yield Credential("", answer["credential"], answer["authtype"], confirm)
        elif "password" in answer:
            yield Credential(question["username"], answer["password"], confirm=confirm)
        elif not is_false(answer.get("quit", "false")):
            raise _HelperQuitError


def _from_askpass(config: Config, url: str) -> Iterator[Credential]:
    """Yields what the askpass program answers. Scripts read the prompts, so they are worded as Git's are."""
    settings = credential_settings(config, url)
    interactive = settings.text("credential.interactive")
    if interactive == "never" or is_false(interactive):
        return
    parts = urlsplit(url)
    place = host_and_port(parts)
    if settings.flag("credential.usehttppath"):
        place += parts.path
    with _prompt_lock:
        user = _user(settings, url) or _ask(config, f"Username for '{parts.scheme}://{place}': ")
        if user is None:
            return
        password = _ask(config, f"Password for '{parts.scheme}://{quote(user, safe='')}@{place}': ")
    if password is not None:
        yield Credential(user, password)


def _user(settings: Config, url: str) -> str:
    return unquote(urlsplit(url).username or "") or settings.text("credential.username") or ""


def _run_helper(
    helper: str, action: str, fields: Mapping[str, str], challenges: Sequence[str] = (), quietly: bool = False
) -> dict[str, str]:
    """Runs a helper's `get` or `store`, and returns the fields of its answer."""
    pairs = [("capability[]", "authtype"), *fields.items(), *(("wwwauth[]", challenge) for challenge in challenges)]
    # A line break in a value would start another field, which could name another host.
    lines = [f"{key}={value}\n" for key, value in pairs if value and value.isprintable()]
    variables = environment()
    if quietly or not may_prompt():
        variables |= _NO_PROMPTS
    output = output_of([*shell_command(_helper_command(helper)), action], variables, "".join(lines))
    answer = {}
    for line in output.split("\n"):
        key, equals, value = line.removesuffix("\r").partition("=")
        if equals:
            answer[key] = value
    return answer


def _helper_command(helper: str) -> str:
    """The shell command that a value of `credential.helper` stands for."""
    if helper.startswith(("!", "/")) or os.path.isabs(helper):
        return helper.removeprefix("!")
    if find_program(f"git-credential-{helper.partition(' ')[0]}"):  # This one needs no `git`.
        return f"git-credential-{helper}"
    return f"git credential-{helper}"


def _ask(config: Config, question: str) -> str | None:
    """The line that the askpass program answers with, or None if there is no program or no answer."""
    program = askpass_program(config)
    if not program:
        return None
    call = shell_command(shlex.quote(expand_path(program)))  # Windows cannot start a script by itself.
    output = output_of([*call, question], environment())
    return output.partition("\n")[0].removesuffix("\r") if output else None
