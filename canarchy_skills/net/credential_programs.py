"""Asks Git's credential helpers, and its askpass program, for a login.

A helper is told to `store` only what it gave itself, and never to `erase`: no secret is copied or lost through us.
"""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import quote, unquote, urlsplit

from canarchy_skills.gitconfig.locations import expand_path
from canarchy_skills.gitconfig.settings import Config, is_false
from canarchy_skills.gitconfig.urls import credential_settings
from canarchy_skills.model.source import host_and_port
from canarchy_skills.net.login import Login
from canarchy_skills.net.programs import environment, find_program, may_prompt, output_of, shell_command

_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
_one_question_at_a_time = threading.Lock()  # Sources are read side by side, and a person may be the one to answer.


class HelperQuitError(Exception):
    """A helper says that nothing else is to be asked, as when a person has cancelled its dialog."""


def from_helpers(config: Config, url: str, challenges: Sequence[str] = (), quietly: bool = False) -> Iterator[Login]:
    """Yields each helper's login for `url`. `challenges` are the host's `WWW-Authenticate` headers."""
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
            yield Login("", answer["credential"], answer["authtype"], confirm)
        elif "password" in answer:
            yield Login(question["username"], answer["password"], confirm=confirm)
        elif not is_false(answer.get("quit", "false")):
            raise HelperQuitError


def askpass_program(config: Config) -> str | None:
    configured = config.text("core.askpass")
    return os.environ.get("GIT_ASKPASS", os.environ.get("SSH_ASKPASS") if configured is None else configured)


def from_askpass(config: Config, url: str) -> Iterator[Login]:
    """Yields the login that the askpass program gives. Scripts read the questions, so they are worded as Git's are."""
    settings = credential_settings(config, url)
    interactive = settings.text("credential.interactive")
    if interactive == "never" or is_false(interactive):
        return
    parts = urlsplit(url)
    place = host_and_port(parts)
    if settings.flag("credential.usehttppath"):
        place += parts.path
    with _one_question_at_a_time:
        user = _user(settings, url) or _ask(config, f"Username for '{parts.scheme}://{place}': ")
        if user is None:
            return
        password = _ask(config, f"Password for '{parts.scheme}://{quote(user, safe='')}@{place}': ")
    if password is not None:
        yield Login(user, password)


def certificate_password(config: Config, certificate: str) -> str:
    """The password of a client certificate's key, or "" if no helper or askpass program has it."""
    question = {"protocol": "cert", "path": certificate}
    for helper in credential_settings(config, f"cert:///{certificate}").values("credential.helper"):
        answer = _run_helper(helper, "get", question)
        if "password" in answer:
            return answer["password"]
    return _ask(config, f"Password for 'cert:///{certificate}': ") or ""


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
