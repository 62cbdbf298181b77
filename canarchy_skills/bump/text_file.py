"""A text file that is changed in a few places, and keeps every other byte."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.bump.pins import Span
from canarchy_skills.disk.files import write_atomically
from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.limits import Limits

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class TextFile(NamedTuple):
    """A file as it was read."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path, limits: Limits) -> TextFile:
        if not path.is_file():
            raise SkillError(Code.INVALID_ARGUMENTS, f"{path} is not a file.", "Name the files that have pins.")
        limits.check("file_bytes", path.stat().st_size, str(path))
        return cls(path, path.read_bytes())

    def text(self) -> str:
        try:
            return self.data.decode(*self._codec)
        except UnicodeDecodeError:
            message = f"{self.path} starts as UTF-16, and is cut short."
            raise SkillError(Code.INVALID_ARGUMENTS, message, "Save it again, or leave it out.") from None

    @disk_errors()
    def rewrite(self, edits: Mapping[Span, str]) -> None:
        """Puts new text in place of each span, in one step. A link stays a link, and owner and mode are kept."""
        text = self.text()
        pieces = []
        copied_to = 0
        for span in sorted(edits):
            pieces += [text[copied_to : span.start], edits[span]]
            copied_to = span.end
        pieces.append(text[copied_to:])
        if self.path.read_bytes() != self.data:
            raise SkillError(Code.CONFLICT, f"{self.path} was edited meanwhile.", "Run the command again.")
        write_atomically(self.path, "".join(pieces).encode(*self._codec), durable=True)

    @property
    def _codec(self) -> tuple[str, str]:
        """An encoding and an error handler that give back the same bytes. Latin-1 and its like pass as bad UTF-8."""
        encoding = _UTF_16.get(self.data[:2])
        return (encoding, "surrogatepass") if encoding else ("utf-8", "surrogateescape")
