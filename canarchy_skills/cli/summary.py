"""The lines with which `fetch` and `show` describe a skill."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from canarchy_skills.cli.terminal import Styled, Terminal

if TYPE_CHECKING:
    from canarchy_skills.library.fetched import Fetched


def print_summary(terminal: Terminal, fetched: Fetched, details: Sequence[tuple[str, object]] = ()) -> None:
    """Prints a skill's name and version, then `details`, then its pin and where it is."""
    cached = " (cached)" if fetched.is_cached else ""
    terminal.line(Styled(fetched.name, "bold"), f" {fetched.version}", Styled(cached, "dim"))
    location = [("pin", fetched.pin), ("sha256", fetched.sha256), ("path", fetched.path), ("copy", fetched.copied_to)]
    terminal.fields([*details, ("from", str(fetched.origin or "")), *location])
