"""`@path` in an item's instructions brings in another of its files."""

from __future__ import annotations

import re

from canarchy_skills.context.items import Item
from canarchy_skills.formats.markdown import imports
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import follow, parent
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.text import hidden_line
from canarchy_skills.model.wording import command_hint

DEPTH = 4


class Importer:
    """Brings in each file once, at the shallowest place that names it, so cycles end and nothing multiplies."""

    def __init__(self, item: Item, roots: dict[str, str], warn: Warn) -> None:
        self._item = item
        self._warn = warn
        self._texts = dict(roots)
        self._imported_at: dict[tuple[str, int], list[str]] = {}  # By the importing file and its line.
        level = list(roots)
        for depth in range(1, DEPTH + 2):  # The last round only warns.
            next_level = []
            for path in level:
                next_level += self._take_imports(path, is_too_deep=depth > DEPTH)
            level = next_level

    def expanded(self, path: str) -> str:
        """Returns a file's text, with each imported file after the line that names it."""
        lines = []
        for number, line in enumerate(self._texts[path].split("\n"), 1):
            imported = self._imported_at.get((path, number), [])
            if not imported or not _is_only_an_import(line):
                lines.append(line)
            lines += [self.expanded(other).rstrip("\n") for other in imported]
        return "\n".join(lines)

    def _take_imports(self, importer: str, is_too_deep: bool) -> list[str]:
        """Reads the files that `importer` is the first to name, and returns their paths."""
        lines = self._texts[importer].split("\n")
        import_lines = {number for number, line in enumerate(lines, 1) if _is_only_an_import(line)}
        taken = []
        for number, typed in dict.fromkeys(imports(self._texts[importer])):
            not_imported = f"{self._item.name}: @{typed} in {importer} was not imported:"
            path = self._find_file(importer, typed)
            if not path:
                if number in import_lines and re.search(r"\.\w|/", typed):  # Not a handle or a decorator.
                    self._warn(f"{not_imported} the item has no such file.")
                continue
            if path in self._texts:
                continue
            if is_too_deep:
                self._warn(f"{not_imported} imports go {DEPTH} deep.")
                continue
            text = self._checked_text(path)
            if text is None:
                self._warn(f"{not_imported} it is not text.")
                continue
            self._texts[path] = text
            self._imported_at.setdefault((importer, number), []).append(path)
            taken.append(path)
        return taken

    def _find_file(self, importer: str, typed: str) -> str | None:
        """Returns the file that an import means: beside its importer or at the top, perhaps less end punctuation."""
        for spelling in (typed, typed.rstrip(".,;:!?)*\"'")):
            for start in (parent(importer), ""):
                path = follow(start, spelling)
                if path and self._item.existing(path):
                    return self._item.existing(path)
        return None

    def _checked_text(self, path: str) -> str | None:
        """Returns a file's text, which must pass the same checks as instructions do. None if it is binary."""
        item = self._item
        text = item.text(path)
        if text is None:
            return None
        item.limits.check("entry_bytes", len(text), f"{path}, which {item.name} imports,")
        line = None if item.allows_hidden_text else hidden_line(text)
        if line:
            message = f"{path}:{line}, which {item.name} imports, has hidden text."
            audit = command_hint("audit", item.fetched.pin)
            hint = f"{audit} shows where. If you trust it, add it again with --allow-hidden-text."
            raise SkillError(Code.UNSAFE, message, hint, path=path, line=line)
        return text


def _is_only_an_import(line: str) -> bool:
    return line.lstrip().startswith("@") and len(line.split(maxsplit=1)) == 1
