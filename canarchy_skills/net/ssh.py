"""Builds the call of the user's own `ssh`, or of the program that Git uses in its place."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import PureWindowsPath
from urllib.parse import unquote

from canarchy_skills.gitconfig.settings import Config
from canarchy_skills.model.address import Address
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.net.programs import environment, may_prompt, shell_command, words_of

_PUTTY_VARIANTS = ("plink", "putty", "tortoiseplink")


def is_ssh(url: str) -> bool:
    """Whether `url` has an SSH scheme, or is written as scp does."""
    address = Address.parse(url)
    return address is not None and address.scheme == "ssh"


def ssh_may_prompt() -> bool:
    """Whether a person is there to give `ssh` a passphrase, or it is told to ask a program for it."""
    return may_prompt() or os.environ.get("SSH_ASKPASS_REQUIRE") in ("force", "prefer")


def destination(address: Address) -> str:
    """Returns `[USER@]HOST`, as `ssh` takes it."""
    user = unquote(address.user) if address.is_url else address.user
    return f"{user}@{address.host}" if user else address.host


def remote_path(address: Address) -> str:
    """Returns the repository's path, as Git on the host takes it."""
    return re.sub("^/~", "~", unquote(address.path)) if address.is_url else address.path


def ssh_call(config: Config, address: Address, connect_seconds: float, prompts: bool) -> list[str]:
    """The call that logs in to the host. The command to run there is to be added to it."""
    command = os.environ.get("GIT_SSH_COMMAND") or config.text("core.sshcommand")
    if command:
        call = shell_command(command)
        program = next(iter(words_of(command)), "")
    else:
        program = os.environ.get("GIT_SSH") or "ssh"
        call = [program]

    host = destination(address)
    openssh_options = ["-p", str(address.port)] if address.port else []
    openssh_options += ["-o", "SendEnv=GIT_PROTOCOL", "-o", f"ConnectTimeout={connect_seconds}"]
    if not prompts:
        openssh_options += ["-o", "BatchMode=yes"]
    variant = _variant(config, program)
    if variant is None:
        # As Git does, we ask a program with an unknown name for its settings, which only OpenSSH would print.
        variant = "ssh" if _succeeds([*call, "-G", *openssh_options, host], connect_seconds) else "simple"

    if variant in _PUTTY_VARIANTS:
        if variant == "tortoiseplink" or not prompts:
            call.append("-batch")
        if address.port:
            call += ["-P", str(address.port)]
    elif variant != "simple":
        call += openssh_options
    elif address.port:
        hint = "If it takes OpenSSH's options, run `git config --global ssh.variant ssh`."
        raise SkillError(Code.CONFIG_INVALID, "Your SSH command cannot be given a port.", hint)
    return [*call, host]


def _variant(config: Config, program: str) -> str | None:
    """Which kind of options the program takes, if the user or its name says."""
    variant = os.environ.get("GIT_SSH_VARIANT") or config.text("ssh.variant")
    if variant and variant != "auto":
        return variant
    name = PureWindowsPath(program).name.lower().removesuffix(".exe")
    return name if name in ("ssh", "plink", "tortoiseplink") else None


def _succeeds(call: list[str], seconds: float) -> bool:
    nothing = subprocess.DEVNULL
    try:
        process = subprocess.run(
            call,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            env=environment(),
            timeout=seconds,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return process.returncode == 0
