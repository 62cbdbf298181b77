"""Reads what a repository is built with from its dependency files, and from the names of tools' own files."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tomli

from canarchy_skills.formats.documents import Unreadable, as_list, mapping_in, read_yaml
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base
from canarchy_skills.model.stack import StackItem

_LONGEST_NAME = 214  # npm's limit, which is the highest.
_TOOL_FILES = {
    r".+\.tf": "terraform",
    r".+\.bicep": "bicep",
    r"azure\.yaml": "azure",
    r"AndroidManifest\.xml": "android",
    r"pnpm-(lock|workspace)\.yaml": "pnpm",
    r"uv\.lock": "uv",
    r"dbt_project\.yml": "dbt",
    r"Dockerfile": "dockerfile",
    r"cdk\.json": "aws-cdk",
    r"turbo\.jsonc?": "turborepo",
    r"wrangler\.(toml|jsonc?)": "cloudflare",
    r"netlify\.toml": "netlify",
    r"vercel\.json": "vercel",
    r"firebase\.json": "firebase",
    r"\.?ruff\.toml": "ruff",
    r"pytest\.ini|conftest\.py": "pytest",
}
_ANY_TOOL_FILE = re.compile("|".join(_TOOL_FILES))


def _keys(document: object, *paths: str) -> Iterator[str]:
    """Yields the keys of the tables at these paths."""
    for table in _at(document, *paths):
        yield from mapping_in(table)


def _texts(document: object, *paths: str) -> Iterator[str]:
    """Yields the strings that are at these paths, or in lists there."""
    for value in _at(document, *paths):
        yield from (item for item in as_list(value) if isinstance(item, str))


def _at(document: object, *paths: str) -> Iterator[Any]:
    """Yields the values at dotted paths, in which `*` is any key. A value of the wrong shape has nothing in it."""
    for path in paths:
        values = [document]
        for step in path.split("."):
            values = [item for value in values for key, item in mapping_in(value).items() if step in ("*", key)]
        yield from values


def _requirement_names(lines: Iterable[str]) -> list[str]:
    """Returns the names of Python requirements. Options, paths and bare addresses have none."""
    matches = (re.match(r"\s*+(\w[\w.-]*+)\s*+(?:$|[\[(<>=!~;@#\\])", line) for line in lines)
    return [match[1] for match in matches if match]


def _pyproject(document: object) -> Iterable[str]:
    yield from _requirement_names(_texts(document, "project.dependencies", "project.optional-dependencies.*"))
    yield from _requirement_names(_texts(document, "dependency-groups.*", "tool.*.dev-dependencies"))
    yield from _keys(document, "tool.*.dependencies", "tool.*.dev-dependencies", "tool.poetry.group.*.dependencies")


def _cargo(document: object) -> Iterable[str]:
    for scope in (document, *_at(document, "workspace", "target.*")):
        for table in _at(scope, "dependencies", "dev-dependencies", "build-dependencies"):
            for name, details in mapping_in(table).items():
                yield next(_texts(details, "package"), name)


def _go_mod(text: str) -> Iterable[str]:
    block = ""
    for line in text.splitlines():
        match line.partition("//")[0].split():
            case [verb, "("]:
                block = verb
            case [")"]:
                block = ""
            case [*verbs, module, _] if (verbs or [block]) == ["require"] and "// indirect" not in line:
                yield module.strip('"')


def _version_catalog(document: object) -> Iterable[str]:
    for library in _at(document, "libraries.*"):
        coordinates = library if isinstance(library, str) else ":".join(_texts(library, "module", "group", "name"))
        yield ":".join(coordinates.split(":")[:2])


def _pom(project: ElementTree.Element) -> Iterable[str]:
    for element in project.iterfind(".//{*}dependency"):
        yield f"{element.findtext('{*}groupId', '').strip()}:{element.findtext('{*}artifactId', '').strip()}"


def _msbuild(project: ElementTree.Element) -> Iterable[str]:
    return [element.get("Include", "") for element in project.iterfind(".//{*}PackageReference")]


def _compose(document: object) -> Iterable[str]:
    return [re.split("[:@]", base(image))[0] for image in _texts(document, "services.*.image")]


def _keys_of(*tables: str) -> Callable[[object], Iterable[str]]:
    return lambda document: _keys(document, *tables)


class Reader(NamedTuple):
    """How to read one kind of dependency file."""

    language: str
    parse: Callable[[str], Any] | None
    """None stands for YAML, whose parser needs the limits."""
    names_in: Callable[[Any], Iterable[str]]
    tools_in: Callable[[Any], Iterable[str]] = _keys_of()
    """Gives the tools that the file has settings for."""

    def read(self, path: str, data: bytes, limits: Limits) -> list[StackItem]:
        """Returns a file's dependencies, and its language. Raises `ValueError` if it cannot be parsed."""
        try:
            text = data.decode(json.detect_encoding(data))  # PowerShell's `pip freeze >` writes UTF-16.
            yaml_limits = limits._replace(manifest_bytes=limits.entry_bytes)
            document = self.parse(text) if self.parse else read_yaml(text, yaml_limits).values
        except Unreadable as error:
            raise ValueError(error.problem.message) from None
        except (ElementTree.ParseError, RecursionError, SkillError) as error:
            raise ValueError(str(error)) from None
        tools = dict.fromkeys(self.tools_in(document))
        names = dict.fromkeys([*self.names_in(document), *tools, self.language])
        return [StackItem(name, path, self.language, name in tools) for name in names if 0 < len(name) <= _LONGEST_NAME]


_NPM_TABLES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_REQUIREMENTS = Reader("python", str.splitlines, _requirement_names)
_GEMS = re.compile(r"""(?m)^[ \t]*+gem[ (]++["']([\w.-]++)""")
_GRADLE_MODULES = re.compile(r"""(?m)^[ \t]*+\w++[ (]++(?:platform\()?["']([\w.-]++:[\w.-]++)""")
_TERRAFORM_RESOURCES = re.compile(r'(?m)^resource ++"(\w++)"')
_READERS = {
    "package.json": Reader("javascript", json.loads, _keys_of(*_NPM_TABLES)),
    "composer.json": Reader("php", json.loads, _keys_of("require", "require-dev")),
    "pyproject.toml": Reader("python", tomli.loads, _pyproject, _keys_of("tool")),
    "*requirements*.txt": _REQUIREMENTS,
    "*requirements*.in": _REQUIREMENTS,
    "requirements/*.txt": _REQUIREMENTS,
    "Pipfile": Reader("python", tomli.loads, _keys_of("packages", "dev-packages")),
    "Cargo.toml": Reader("rust", tomli.loads, _cargo),
    "go.mod": Reader("golang", str, _go_mod),
    "pubspec.yaml": Reader("dart", None, _keys_of("dependencies", "dev_dependencies")),
    "Gemfile": Reader("ruby", str, _GEMS.findall),
    "build.gradle": Reader("java", str, _GRADLE_MODULES.findall),
    "build.gradle.kts": Reader("kotlin", str, _GRADLE_MODULES.findall),
    "*.versions.toml": Reader("kotlin", tomli.loads, _version_catalog),
    "pom.xml": Reader("java", ElementTree.fromstring, _pom),
    "*.[cf]sproj": Reader("dotnet", ElementTree.fromstring, _msbuild),
    "*.tf": Reader("terraform", str, _TERRAFORM_RESOURCES.findall),
    "compose.y*ml": Reader("", None, _compose),
    "docker-compose*.y*ml": Reader("", None, _compose),
}
_PATTERNS = [(re.compile(translate(glob)), glob.count("/") + 1, reader) for glob, reader in _READERS.items()]


def reader_of(path: str) -> Reader | None:
    """Returns the reader for a path, or None if that is no dependency file."""
    names = path.split("/")
    return next((reader for pattern, depth, reader in _PATTERNS if pattern.match("/".join(names[-depth:]))), None)


def tools_of(path: str) -> list[StackItem]:
    """Returns the tool that a file belongs to, if its name shows that."""
    name = base(path)
    if not _ANY_TOOL_FILE.fullmatch(name):
        return []
    return [StackItem(tool, path, is_tool=True) for shape, tool in _TOOL_FILES.items() if re.fullmatch(shape, name)]


def configured_tool(path: str) -> str | None:
    """Returns the `vite` of `vite.config.ts`. It is a tool's name only if the project depends on that too."""
    name, is_config, _ = base(path).partition(".config.")
    return name if is_config else None
