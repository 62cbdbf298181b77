"""What a command is given: the shared options, the API, and somewhere to report to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

from canarchy_skills.cli.summaries import summed_warnings
from canarchy_skills.cli.terminal import HeldOutput, Terminal
from canarchy_skills.model.errors import Code, Fault, PartialFailure
from canarchy_skills.model.warnings import KindedWarning

if TYPE_CHECKING:
    from canarchy_skills.context import Context
    from canarchy_skills.library import Library
    from canarchy_skills.project import Project
    from canarchy_skills.project.install.changes import Options

T = TypeVar("T")


class Invocation:
    """One run of the program: the options that commands share, and the API objects that those choose."""

    def __init__(self, mode: str = "text") -> None:
        self.mode = mode  # "text", "json" or "jsonl"
        self.command = "skills"
        self.terminal = Terminal()
        self.data: object = None  # What the command returned, which is the envelope's `data`.
        self.faults: list[Fault] = []
        self.warnings: dict[str, None] = {}  # A set that keeps its order.
        self.has_declined = False  # Whether the user answered no to a question.
        self._deferred: list[KindedWarning] = []
        # The shared options set these while the arguments are parsed.
        self.cache_dir: str | None = None
        self.offline = False
        self.project_folder: str | None = None
        self.is_global = False
        self.yes = False
        self.force = False
        self.dry_run = False

    @cached_property
    def report(self) -> HeldOutput:
        """Where a command writes its result for a person."""
        return HeldOutput(self.terminal, is_muted=self.mode != "text")

    # The API is imported on first use, so that `--help` loads none of it and `fetch` loads no project code.
    @cached_property
    def library(self) -> Library:
        from canarchy_skills.config import Settings
        from canarchy_skills.disk.files import absolute
        from canarchy_skills.library import Library

        settings = Settings.load(cache_dir=self.cache_dir, offline=self.offline)
        if self.project_folder:
            settings = settings._replace(working_folder=absolute(self.project_folder))
        return Library(settings, warn=self.warn, progress=self.terminal.progress, warn_kinded=self._defer)

    @cached_property
    def project(self) -> Project:
        from canarchy_skills.project import Project

        return Project(self.project_folder, is_global=self.is_global, library=self.library)

    def context(self, into: str | None = None, mount: str | None = None) -> Context:
        from canarchy_skills.context import Context

        return Context(self.project, into=into, mount=mount)

    @cached_property
    def options(self) -> Options:
        from canarchy_skills.project.install.changes import Options

        confirm = self.confirm if self.may_prompt else None
        return Options(yes=self.yes, force=self.force, dry_run=self.dry_run, confirm=confirm)

    def hint(self, *arguments: str) -> str:
        """Returns a `skills` command for a hint, with the option that makes it act on this project."""
        from canarchy_skills.project import project_command

        return project_command(self.project, *arguments)

    def attempt(self, call: Callable[[], T]) -> T:
        """Returns the result of a call that may partly succeed, and keeps the faults of the skills that it skipped."""
        try:
            return call()
        except PartialFailure as failure:
            self.faults += failure.faults
            return cast(T, failure.result)

    def fail(self, code: Code, message: str, hint: str) -> None:
        """Makes the command fail after it has given its result, as a `--check` does."""
        self.faults.append(Fault(code, message, hint, {}))

    @property
    def may_prompt(self) -> bool:
        return self.mode == "text" and self.terminal.is_interactive

    def confirm(self, question: str, items: Sequence[str]) -> bool:
        """Lists `items` and asks a yes-or-no question. The default is no."""
        self.terminal.progress("")
        self.flush_warnings()
        for item in items:
            heading, *details = item.split("\n")
            self.terminal.line(f"  {heading}")
            for detail in details:
                self.terminal.line(f"    {detail}")
        self.flush_warnings(severe=True)
        agrees = self.terminal.confirm(question)
        self.has_declined |= not agrees
        return agrees

    def warn(self, text: str) -> None:
        """Keeps a warning for the envelope and, in text mode, prints it. A repeat is dropped."""
        if text not in self.warnings and self.mode == "text":
            self.terminal.warning(text)
        self.warnings[text] = None

    def _defer(self, warning: KindedWarning) -> None:
        """Does as `warn` does, but leaves the printing to `flush_warnings`."""
        if warning.text not in self.warnings and self.mode == "text":
            self._deferred.append(warning)
        self.warnings[warning.text] = None

    def flush_warnings(self, *, severe: bool = False) -> None:
        """Prints the kinded warnings that are severe, or the others. That is due before a question, and at the end."""
        due = [warning for warning in self._deferred if warning.kind.is_severe == severe]
        self._deferred = [warning for warning in self._deferred if warning.kind.is_severe != severe]
        for line in summed_warnings(due):
            self.terminal.warning(line, is_severe=severe)
