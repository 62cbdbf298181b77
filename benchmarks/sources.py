"""The repositories that are served: the user's own, or ones generated from a seed."""

import random
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from tests.support import Executable, Repository
from tests.support.repository import git_environment

from .bench import require


@dataclass(frozen=True)
class Source:
    """A served repository, and the skill in it that tools are asked for."""

    title: str
    repository: Repository
    path: str

    @property
    def name(self):
        return PurePosixPath(self.path).name

    @property
    def reference(self):
        return f"{self.repository.url}#{self.path}"

    @cached_property
    def files(self):
        files = self.repository.files(self.path).items()
        return {path: file.content if isinstance(file, Executable) else file for path, file in files}

    def require_in(self, folder):
        for name, content in self.files.items():
            path = Path(folder, name)
            require(path.is_file() and path.read_bytes() == content, f"{path} is missing or differs")


def local(host, folder, path):
    title = f"{folder.parent.name}/{folder.name.removesuffix('.git')}"
    return Source(title, host.serve(title, folder), path)


def generated(host, name, skills, references=0, ballast_megabytes=0):
    """Skills with a 9 kB `SKILL.md`, the mean of real ones, and some 8 kB references. The one asked for has eight."""
    folder = host.folder / f"{name}.git"
    if not folder.exists():
        Repository(host.folder).git("init", "--bare", "--initial-branch=main", folder)
        seeded = random.Random(name)
        files = chain.from_iterable(
            _skill(seeded, f"{name}-{number}", references if number else 8) for number in range(skills)
        )
        ballast = ((f"assets/{n}.bin", seeded.randbytes(5_000_000)) for n in range(ballast_megabytes // 5))
        commit(folder, "refs/heads/main", chain(files, ballast), compress=not ballast_megabytes)
    return Source(f"generated/{name}", host.serve(f"generated/{name}", folder), f"skills/{name}-0")


def commit_texts(source, texts):
    """Adds a commit with these texts, by their paths, to a generated source."""
    files = [(path, text.encode()) for path, text in texts.items()]
    commit(source.repository.path, "refs/heads/main", files, parent="refs/heads/main^0")


def commit(folder, branch, files, parent=None, compress=True):
    """Stream `(path, bytes)` pairs into a commit, with no work tree."""
    command = ["git", "-C", folder, "-c", f"core.compression={int(compress)}"]
    command += ["fast-import", "--quiet", "--depth=0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=git_environment()) as git:
        git.stdin.write(f"commit {branch}\ncommitter B <b@example.com> 1735689600 +0000\ndata 0\n".encode())
        if parent:
            git.stdin.write(f"from {parent}\n".encode())
        for path, content in files:
            git.stdin.write(b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(content), content))
    require(git.returncode == 0, "git fast-import failed")


def lines(seed, count):
    """Lines of prose, of 70 characters each."""
    seeded = random.Random(seed)
    return [_prose(seeded, 70) for _ in range(count)]


def _skill(seeded, name, references):
    text = f"---\nname: {name}\ndescription: Use for {_prose(seeded, 200)}.\n---\n{_prose(seeded, 9000)}\n"
    yield f"skills/{name}/SKILL.md", text.encode()
    for number in range(references):
        yield f"skills/{name}/references/{number}.md", _prose(seeded, 8000).encode()


def _prose(seeded, size):
    start = seeded.randrange(len(_corpus()) - size)
    return _corpus()[start : start + size]


@cache
def _corpus():
    """Made-up words with the frequencies of a language, so that they compress and index like prose."""
    seeded = random.Random(0)
    words = ["".join(seeded.choices("etaoinshrdlucmfwyp", k=seeded.randint(2, 9))) for _ in range(20_000)]
    return " ".join(seeded.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=1_000_000))
