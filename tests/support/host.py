"""A Git host on loopback: the real `git http-backend`, static files, a log, and a hook for faults."""

import base64
import re
import subprocess
import threading
from dataclasses import dataclass
from http.client import parse_headers
from pathlib import Path
from ssl import SSLContext
from urllib.parse import unquote

from .repository import Repository, git_environment
from .server import Response, Server

_GIT_PATH = re.compile(r"/(?P<name>.+?)(?:\.git)?(?P<service>/info/refs|/git-upload-pack)")


@dataclass
class Host:
    """Every option but `tls` may change between requests.

    To bring about a fault, set `intercept` to a function of the request and of `answer`, which makes the
    usual response: `lambda request, answer: Response(500) if request.method == "POST" else answer()`.
    A hook that stalls should wait on `closed`.
    """

    folder: Path
    filters: bool = True
    protocol: int = 2
    tips_only: bool = False  # Refuse an id that no ref points at.
    password: str | None = None  # Basic authentication, under any user name.
    tls: SSLContext | None = None

    def __post_init__(self):
        self.files = {}  # By path, such as "/catalog.json".
        self.requests = []
        self.intercept = lambda request, answer: answer()
        self.closed = threading.Event()
        self._repositories = {}
        self._server = Server(self._respond, self.tls)
        self.url = self._server.url

    def repository(self, name="team/skills", **options):
        """A new, empty repository at `URL/NAME.git`."""
        return self.serve(name, Repository.create(self.folder / name, **options).path)

    def serve(self, name, path):
        """Serve a repository that exists, without changing it."""
        self._repositories[name] = Repository(path, f"{self.url}/{name}.git")
        return self._repositories[name]

    def close(self):
        self.closed.set()
        self._server.close()

    def _respond(self, request):
        self.requests.append(request)
        return self.intercept(request, lambda: self._answer(request))

    def _answer(self, request):
        if self.password not in (None, _password(request)):
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = request.path.partition("?")
        path = unquote(path)
        if path in self.files:
            return Response(body=self.files[path])
        match = _GIT_PATH.fullmatch(path)
        if not match or match["name"] not in self._repositories:
            return Response(404)
        repository = self._repositories[match["name"]]
        if self.tips_only and (refusal := _refuse_all_but_tips(repository, request)):
            return refusal
        return self._run_backend(repository, match["service"], query, request)

    def _run_backend(self, repository, service, query, request):
        environment = git_environment() | {
            "GIT_PROJECT_ROOT": str(repository.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", "") if self.protocol == 2 else "",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": service,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        command = [
            *("git", "-c", f"uploadpack.allowFilter={self.filters}"),
            *("-c", f"uploadpack.allowAnySHA1InWant={not self.tips_only}"),
            "http-backend",
        ]
        output = _stream(command, environment, request.body)
        headers = dict(next(output))
        return Response(int(headers.pop("Status", "200")[:3]), output, headers)


def _stream(command, environment, body):
    """A CGI program's headers, then its output as it comes. Dropping the generator ends the program."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **pipes) as program:
        program.stdin.write(body)
        program.stdin.close()
        yield parse_headers(program.stdout)
        yield from iter(lambda: program.stdout.read1(65536), b"")


def _password(request):
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    return base64.b64decode(credentials).decode().partition(":")[2] if scheme == "Basic" else None


def _refuse_all_but_tips(repository, request):
    """Over HTTP, Git itself serves any reachable commit whatever its settings say. Other servers do not."""
    tips = repository.git("ls-remote", ".").split()
    for wanted in re.findall(r"want ([0-9a-f]{64}(?=\s)|[0-9a-f]{40})", request.body.decode()):
        if wanted not in tips:
            line = f"ERR upload-pack: not our ref {wanted}"
            kind = {"Content-Type": "application/x-git-upload-pack-result"}
            return Response(200, f"{len(line) + 4:04x}{line}".encode(), kind)
    return None
