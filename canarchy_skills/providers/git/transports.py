"""The ways to reach `git-upload-pack` on a host: HTTP, SSH and Git's own port."""

from __future__ import annotations

import gzip
import os
import re
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from pathlib import PureWindowsPath
from tempfile import TemporaryFile
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from canarchy_skills.gitconfig.settings import Config, rewrite
from canarchy_skills.model.address import GITHUB, Address, is_ssh
from canarchy_skills.model.errors import Code, HttpStatusError, NotGitServerError, SkillError
from canarchy_skills.model.limits import KIB, Limits
from canarchy_skills.model.source import Source
from canarchy_skills.model.wording import one_line
from canarchy_skills.net.errors import fetch_error, silence_error
from canarchy_skills.net.meter import Meter
from canarchy_skills.net.network import Network
from canarchy_skills.net.origin import OriginClient, Response
from canarchy_skills.net.programs import environment, may_prompt, shell_command, words_of
from canarchy_skills.net.refusals import ThrottledError, TransientError, WrongGuessError
from canarchy_skills.providers.git.protocol import (
    Consume,
    ProtocolError,
    RateLimitedError,
    RefusedError,
    Transport,
    encode_packet,
)
from canarchy_skills.threads import Task

T = TypeVar("T")

_DAEMON_PORT = 9418
_PROMPT_SECONDS = 600
_FALLBACK_CONNECT_SECONDS = 5  # Many firewalls drop SSH in silence, and the address may just be mistyped.
_OTHER_KINDS_HINT = "If it is a file and not a Git repository, put `archive+` or `catalog+` before the address."
_PUTTY_VARIANTS = ("plink", "putty", "tortoiseplink")


def transport_for(source: Source, mirror: str | None, network: Network) -> Transport:
    """The transport that reaches `source`, through its `mirror` if it has one."""
    url = mirror or source.url
    if url.startswith(("http://", "https://")):
        return HttpTransport(network.client_for(source, mirror), source.address)
    if url.startswith("git://"):
        return DaemonTransport(url, network.limits, network.meter(source))
    if is_ssh(url):
        return SshTransport(url, network.limits, network.meter(source), network.git_config(source))
    hint = "Make the insteadOf in your Git config lead to https, http, ssh, git, file or an absolute path."
    raise SkillError(Code.CONFIG_INVALID, f"The mirror of {source.address} is not an address that we read.", hint)


def github_over_ssh(source: Source, network: Network) -> Transport | None:
    """The transport for a user whose only credential for GitHub is an SSH key, if `source` is there and has none."""
    if not source.address.startswith("github:") or source.typed_url or not network.may_use_ssh:
        return None
    url = f"git@{GITHUB}:{source.address.removeprefix('github:')}.git"
    config = network.git_config(Source("git", url))  # An `includeIf` may choose the key by this address.
    mirror = rewrite(config, url)
    if mirror:
        if not is_ssh(mirror):
            return None
        network.check_destination(source, mirror)
        url = mirror
    seconds = min(network.limits.connect_seconds, _FALLBACK_CONNECT_SECONDS)
    limits = network.limits._replace(connect_seconds=seconds)
    return SshTransport(url, limits, network.meter(source), config, is_fallback=True)


class HttpTransport:
    """Git's smart HTTP protocol. Each request stands alone, so there is no connection to open or close.

    A request may even come before the handshake. It is then a guess, which may raise `WrongGuessError`.
    """

    is_open = True

    def __init__(self, client: OriginClient, address: str) -> None:
        self.client = client
        self.url = client.url.rstrip("/")
        self._address = address
        self._is_guessing = True

    def handshake(self, consume: Consume[T]) -> T:
        def read(response: Response) -> T:
            if not response.content_type.startswith("application/x-git-upload-pack"):
                if "html" in response.content_type:
                    content = "a web page"
                    hint = "If that is a login page, put a token for the host in ~/.netrc."
                else:
                    content = "something else"
                    hint = _OTHER_KINDS_HINT
                reason = f"it answered with {content}, not with Git's protocol"
                raise fetch_error(self._address, reason, hint, NotGitServerError)
            if "/info/refs" in response.url:  # The repository may have moved. Credentials stay with the old origin.
                self.url = response.url.rpartition("/info/refs")[0]
            result = self._read_to_end(response, consume)
            self._is_guessing = False
            return result

        url = f"{self.url}/info/refs?service=git-upload-pack"
        try:
            return self.client.request(url, read, headers={"Git-Protocol": "version=2"})
        except HttpStatusError as error:
            is_surely_git = self._address.startswith(("github:", "git+")) or self._address.endswith(".git")
            if error.code == Code.FETCH_FAILED and not is_surely_git:
                fact = "It was tried as a Git repository, since it has no `archive+` or `catalog+` before it."
                raise error.amended(f"{error.message} {fact}") from None
            raise

    def request(self, body: bytes, consume: Consume[T]) -> T:
        headers = {
            "Git-Protocol": "version=2",
            "Content-Type": "application/x-git-upload-pack-request",
            "Accept": "application/x-git-upload-pack-result",
        }
        if len(body) > KIB:
            body = gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        url = f"{self.url}/git-upload-pack"
        read = partial(self._read_to_end, consume=consume)
        try:
            return self.client.request(url, read, body, headers, is_guess=self._is_guessing)
        except (RefusedError, HttpStatusError):
            if self._is_guessing:
                raise WrongGuessError from None
            raise

    def close(self) -> None:
        pass

    def _read_to_end(self, response: Response, consume: Consume[T]) -> T:
        """Has `consume` read a response. One that is cut short, altered or throttled is worth another try."""
        try:
            result = consume(response.chunks)
        except ProtocolError as error:
            raise TransientError(error) from None
        except RateLimitedError as error:  # Taken for a refusal, this would make us ask for more.
            raise ThrottledError(self.client.sanitized(str(error))) from None
        except RefusedError as error:
            raise type(error)(self.client.sanitized(str(error))) from None
        for _ in response.chunks:  # Only a response that was read to its end leaves the connection usable.
            pass
        return result


class _StreamTransport(ABC):
    """Requests and answers that take turns on one connection."""

    def __init__(self, url: str, limits: Limits, meter: Meter) -> None:
        self.is_open = False
        self._url = url
        self._limits = limits
        self._meter = meter
        self._address = meter.address
        self._cleanup = ExitStack()

    def handshake(self, consume: Consume[T]) -> T:
        self.close()
        return self._exchange(self._connect, consume)

    def request(self, body: bytes, consume: Consume[T]) -> T:
        return self._exchange(lambda: self._send(body), consume)

    def close(self) -> None:
        self.is_open = False
        self._cleanup.close()

    @abstractmethod
    def _connect(self) -> None:
        """Opens the connection, and leaves its closing to `_cleanup`."""

    @abstractmethod
    def _send(self, data: bytes) -> None: ...

    @abstractmethod
    def _receive(self) -> bytes:
        """The next bytes from the host, or none once it has closed the connection."""

    @abstractmethod
    def _connection_error(self, error: Exception) -> SkillError:
        """Explains why the connection failed."""

    def _exchange(self, start: Callable[[], None], consume: Consume[T]) -> T:
        """Calls `start`, and reads the answer. After any failure, the connection is not used again."""
        self.is_open = False
        try:
            start()
            first = self._receive()  # This wait has its own timeout, and may be a person's.
            result = consume(self._meter.watch(chain([first], iter(self._receive, b""))))
        except TimeoutError:
            raise silence_error(self._address, self._limits) from None
        except (ProtocolError, ConnectionError) as error:
            raise self._connection_error(error) from None
        self.is_open = True
        return result


class DaemonTransport(_StreamTransport):
    """`git://`: a plain socket to `git daemon`."""

    def _connect(self) -> None:
        try:
            url = urlsplit(self._url)
            host_and_port = (url.hostname, url.port or _DAEMON_PORT)
            self._socket = socket.create_connection(host_and_port, self._limits.connect_seconds)
        except (OSError, ValueError) as error:
            raise self._connection_error(error) from None
        self._cleanup.enter_context(self._socket)
        self._socket.settimeout(self._limits.silence_seconds)
        self._send(encode_packet(f"git-upload-pack {unquote(url.path)}\0host={url.netloc}\0\0version=2\0"))

    def _send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def _receive(self) -> bytes:
        return self._socket.recv(64 * KIB)

    def _connection_error(self, error: Exception) -> SkillError:
        return fetch_error(self._address, getattr(error, "strerror", None) or error)


class SshTransport(_StreamTransport):
    """The pipes of the user's own `ssh`. Pipes have no timeout that works on every system, so a thread does the I/O.

    As a fallback from https, it is given no way to prompt, and little time to answer.
    """

    def __init__(self, url: str, limits: Limits, meter: Meter, config: Config, is_fallback: bool = False) -> None:
        super().__init__(url, limits, meter)
        self._config = config
        self._is_fallback = is_fallback
        uses_askpass = os.environ.get("SSH_ASKPASS_REQUIRE") in ("force", "prefer")
        self._prompts = (may_prompt() or uses_askpass) and not is_fallback

    def command(self, program: str, *arguments: str) -> list[str]:
        """The `ssh` call that runs `program` on the repository."""
        address = Address.parse(self._url)
        assert address  # Only an SSH address gets this transport.
        user = unquote(address.user) if address.is_url else address.user
        host = f"{user}@{address.host}" if user else address.host
        path = re.sub("^/~", "~", unquote(address.path)) if address.is_url else address.path
        if host.startswith("-") or path.startswith("-") or re.search(r"[^\w.@:+-]", host):
            raise SkillError(Code.UNSAFE, f"{self._address} could be taken for an option or a command.", "Check it.")
        quoted_path = "'" + path.replace("'", r"'\''") + "'"  # Git's own shell takes no other kind of quoting.
        call = _ssh_call(self._config, host, address.port, self._limits.connect_seconds, self._prompts)
        return [*call, " ".join([program, quoted_path, *arguments])]

    def _connect(self) -> None:
        self._stderr = self._cleanup.enter_context(TemporaryFile())  # noqa: SIM115
        variables = environment() | {"GIT_PROTOCOL": "version=2"}
        if self._is_fallback:
            variables["SSH_ASKPASS_REQUIRE"] = "never"
        try:
            self._process = subprocess.Popen(
                self.command("git-upload-pack"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                bufsize=0,
                env=variables,
                start_new_session=self._is_fallback,  # That takes the terminal from a jump host's `ssh` too.
            )
        except (OSError, ValueError) as error:
            raise fetch_error(self._address, f"ssh did not start ({error})", "Install OpenSSH.") from None
        self._cleanup.enter_context(self._process)
        self._cleanup.callback(self._process.kill)
        self._next_timeout = self._first_timeout()

    def _first_timeout(self) -> float:
        if self._prompts:
            return _PROMPT_SECONDS  # A person may be asked for a passphrase. That is not the host's silence.
        if self._is_fallback:
            return min(self._limits.silence_seconds, 2 * self._limits.connect_seconds)
        return self._limits.silence_seconds

    def _send(self, data: bytes) -> None:
        stdin = self._process.stdin
        assert stdin

        def write_all() -> None:
            unsent = memoryview(data)
            while unsent:
                written = stdin.write(unsent)
                unsent = unsent[written:]

        Task(write_all).result(self._limits.silence_seconds)

    def _receive(self) -> bytes:
        stdout = self._process.stdout
        assert stdout
        timeout = self._next_timeout
        self._next_timeout = self._limits.silence_seconds
        return Task(lambda: stdout.read(256 * KIB)).result(timeout)

    def _connection_error(self, error: Exception) -> SkillError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)  # Its message may come after the end of its output.
        self._stderr.seek(0)
        message = one_line(self._stderr.read(2 * KIB).decode(errors="replace"))
        hint = ""
        if port := re.match(r"[^/:]+:(\d+)/", self._address):  # Git reads that number as a folder, and so do we.
            hint = f"If {port[1]} is a port, write ssh://{self._address}."
        if re.search(r"Permission denied|Host key verification failed|[Aa]uthentication fail", message):
            hint = hint or "Check that `ssh` alone can log in to that host."
            return SkillError(Code.AUTH_FAILED, f"Cannot read {self._address}: {message}", hint)
        hint = hint or "Check that the repository exists, and that your key may read it."
        return fetch_error(self._address, message or error, hint)


def _ssh_call(config: Config, host: str, port: int | None, connect_seconds: float, prompts: bool) -> list[str]:
    """The call of the user's `ssh`, or of the program that Git uses in its place, up to the remote command."""
    command = os.environ.get("GIT_SSH_COMMAND") or config.text("core.sshcommand")
    if command:
        call = shell_command(command)
        program = next(iter(words_of(command)), "")
    else:
        program = os.environ.get("GIT_SSH") or "ssh"
        call = [program]

    openssh_options = ["-p", str(port)] if port else []
    openssh_options += ["-o", "SendEnv=GIT_PROTOCOL", "-o", f"ConnectTimeout={connect_seconds}"]
    if not prompts:
        openssh_options += ["-o", "BatchMode=yes"]
    variant = _ssh_variant(config, program)
    if variant is None:
        # As Git does, we ask a program with an unknown name for its settings, which only OpenSSH would print.
        variant = "ssh" if _succeeds([*call, "-G", *openssh_options, host], connect_seconds) else "simple"

    if variant in _PUTTY_VARIANTS:
        if variant == "tortoiseplink" or not prompts:
            call.append("-batch")
        if port:
            call += ["-P", str(port)]
    elif variant != "simple":
        call += openssh_options
    elif port:
        hint = "If it takes OpenSSH's options, run `git config --global ssh.variant ssh`."
        raise SkillError(Code.CONFIG_INVALID, "Your SSH command cannot be given a port.", hint)
    return [*call, host]


def _ssh_variant(config: Config, program: str) -> str | None:
    """Which kind of options the program takes, if the user or its name says."""
    variant = os.environ.get("GIT_SSH_VARIANT") or config.text("ssh.variant")
    if variant and variant != "auto":
        return variant
    name = PureWindowsPath(program).name.lower().removesuffix(".exe")
    return name if name in ("ssh", "plink", "tortoiseplink") else None


def _succeeds(call: list[str], seconds: float) -> bool:
    null = subprocess.DEVNULL
    try:
        process = subprocess.run(
            call, stdin=null, stdout=null, stderr=null, env=environment(), timeout=seconds, start_new_session=True
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return process.returncode == 0
