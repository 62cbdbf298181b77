"""The tokens of GitHub and GitLab, in variables and in `gh`, and the one host that each belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from canarchy_skills.model import address
from canarchy_skills.model.address import origin_of
from canarchy_skills.net.login import Login
from canarchy_skills.net.programs import environment, find_program, output_of

_GITHUB_USER = "x-access-token"
_GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


class _Token(NamedTuple):
    """A variable that may hold a token, the origin that it is for, and the user name that goes with it."""

    variable: str
    origin: str | None
    user: str


def login_origin(url: str) -> str:
    """The origin whose logins serve `url`, as `scheme://host[:port]`."""
    origin = origin_of(url) or ""
    return address.ORIGIN if origin.removeprefix("https://") in address.LOGIN_HOSTS else origin


def is_github(origin: str) -> bool:
    """Whether `origin` is GitHub, or the GitHub Enterprise that GH_HOST names."""
    return origin in (address.ORIGIN, _origin_in("GH_HOST"))


def from_variables(origin: str) -> Iterator[Login]:
    for token in _tokens():
        value = os.environ.get(token.variable, "").strip()
        if value and token.origin == origin:
            yield Login(token.user, value)


def from_gh(origin: str) -> Iterator[Login]:
    """Yields the token that `gh auth login` has stored."""
    program = find_program("gh") if is_github(origin) else None
    if program is None:
        return
    variables = environment()
    for name in (*_GITHUB_VARIABLES, *_ENTERPRISE_VARIABLES):
        variables.pop(name, None)  # `gh` would answer with one of these, which have had their turn.
    words = output_of([program, "auth", "token", "--hostname", urlsplit(origin).netloc], variables).split()
    if len(words) == 1:
        yield Login(_GITHUB_USER, words[0])


def how_to_log_in(origin: str) -> str:
    """The ways to give `origin` a login, as the end of a sentence."""
    host = urlsplit(origin).netloc
    ways = [f"set {token.variable}" for token in _tokens() if token.origin == origin][:1]
    if origin == address.ORIGIN:
        ways.append("run `gh auth login`")
    elif is_github(origin):
        ways.append(f"run `gh auth login --hostname {host}`")
    ways.append(f"put a login for {host} in ~/.netrc or a Git credential helper")
    return ", or ".join(ways)


def _tokens() -> list[_Token]:
    """Every variable, in the order that they are tried."""
    tokens = [_Token(variable, address.ORIGIN, _GITHUB_USER) for variable in _GITHUB_VARIABLES]
    enterprise = _origin_in("GH_HOST")
    if enterprise and enterprise != address.ORIGIN:
        # These are the variables that `gh` reads for an enterprise in GitHub's cloud, and for one on its own server.
        variables = _GITHUB_VARIABLES if enterprise.endswith(".ghe.com") else _ENTERPRISE_VARIABLES
        tokens += [_Token(variable, enterprise, _GITHUB_USER) for variable in variables]
    tokens.append(_Token("GITLAB_TOKEN", _origin_in("GITLAB_HOST") or "https://gitlab.com", "oauth2"))
    tokens.append(_Token("CI_JOB_TOKEN", _gitlab_job_origin(), "gitlab-ci-token"))
    return tokens


def _gitlab_job_origin() -> str | None:
    host = os.environ.get("CI_SERVER_HOST", "")
    port = os.environ.get("CI_SERVER_PORT")
    if host and port:
        host = f"{host}:{port}"
    return _origin(host, os.environ.get("CI_SERVER_PROTOCOL") or "https")


def _origin_in(variable: str) -> str | None:
    return _origin(os.environ.get(variable, ""), "https")


def _origin(host: str, scheme: str) -> str | None:
    """The origin of a host that is written with or without its scheme."""
    host = host.strip()
    return login_origin(host if "://" in host else f"{scheme}://{host}") or None
