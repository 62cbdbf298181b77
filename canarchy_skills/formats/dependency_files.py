"""Reads what a repository is built with from its dependency files, and from the names of tools' own files."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from typing import Any
from xml.etree import ElementTree

from canarchy_skills.formats.documents import Unreadable, as_list, mapping_in, read_yaml
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import base
from canarchy_skills.model.stack import StackItem

_Reader = Callable[[str, Limits], Iterable[str]]

_LONGEST_NAME = 214  # npm's limit, which is the highest.
_TOOL_FILES = {
    r".+\.tf": "terraform",
    r".+\.bicep": "azure",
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


def _yaml(text: str, limits: Limits) -> object:
    return read_yaml(text, limits._replace(manifest_bytes=limits.entry_bytes)).values


def _requirement_names(lines: Iterable[str]) -> list[str]:
    """Returns the names of Python requirements. Options, paths and bare addresses have none."""
    matches = (re.match(r"\s*+(\w[\w.-]*+)\s*+(?:$|[\[(<>=!~;@#\\])", line) for line in lines)
    return [match[1] for match in matches if match]


def _package_json(text: str, limits: Limits) -> Iterable[str]:
    return _keys(json.loads(text), "dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def _composer_json(text: str, limits: Limits) -> Iterable[str]:
    return _keys(json.loads(text), "require", "require-dev")


def _pyproject(text: str, limits: Limits) -> Iterable[str]:
    document = tomllib.loads(text)
    yield from _requirement_names(_texts(document, "project.dependencies", "project.optional-dependencies.*"))
    yield from _requirement_names(_texts(document, "dependency-groups.*", "tool.*.dev-dependencies"))
    yield from _keys(document, "tool.*.dependencies", "tool.*.dev-dependencies", "tool.poetry.group.*.dependencies")


def _requirements(text: str, limits: Limits) -> Iterable[str]:
    return _requirement_names(text.splitlines())


def _pipfile(text: str, limits: Limits) -> Iterable[str]:
    return _keys(tomllib.loads(text), "packages", "dev-packages")


def _cargo(text: str, limits: Limits) -> Iterable[str]:
    document = tomllib.loads(text)
    for scope in (document, *_at(document, "workspace", "target.*")):
        for table in _at(scope, "dependencies", "dev-dependencies", "build-dependencies"):
            for name, details in mapping_in(table).items():
                yield next(_texts(details, "package"), name)


def _go_mod(text: str, limits: Limits) -> Iterable[str]:
    block = ""
    for line in text.splitlines():
        match line.partition("//")[0].split():
            case [verb, "("]:
                block = verb
            case [")"]:
                block = ""
            case [*verbs, module, _] if (verbs or [block]) == ["require"] and "// indirect" not in line:
                yield module.strip('"')


def _pubspec(text: str, limits: Limits) -> Iterable[str]:
    return _keys(_yaml(text, limits), "dependencies", "dev_dependencies")


def _gemfile(text: str, limits: Limits) -> Iterable[str]:
    return re.findall(r"""(?m)^[ \t]*+gem[ (]++["']([\w.-]++)""", text)


def _gradle(text: str, limits: Limits) -> Iterable[str]:
    return re.findall(r"""(?m)^[ \t]*+\w++[ (]++(?:platform\()?["']([\w.-]++:[\w.-]++)""", text)


def _version_catalog(text: str, limits: Limits) -> Iterable[str]:
    for library in _at(tomllib.loads(text), "libraries.*"):
        coordinates = library if isinstance(library, str) else ":".join(_texts(library, "module", "group", "name"))
        yield ":".join(coordinates.split(":")[:2])


def _pom(text: str, limits: Limits) -> Iterable[str]:
    for element in ElementTree.fromstring(text).iterfind(".//{*}dependency"):
        yield f"{element.findtext('{*}groupId', '').strip()}:{element.findtext('{*}artifactId', '').strip()}"


def _msbuild(text: str, limits: Limits) -> Iterable[str]:
    return [element.get("Include", "") for element in ElementTree.fromstring(text).iterfind(".//{*}PackageReference")]


def _terraform(text: str, limits: Limits) -> Iterable[str]:
    return re.findall(r'(?m)^resource ++"(\w++)"', text)


def _compose(text: str, limits: Limits) -> Iterable[str]:
    images = _texts(_yaml(text, limits), "services.*.image")
    return [re.split("[:@]", base(image))[0] for image in images]


_READERS: dict[str, tuple[str, _Reader]] = {
    "package.json": ("javascript", _package_json),
    "composer.json": ("php", _composer_json),
    "pyproject.toml": ("python", _pyproject),
    "*requirements*.txt": ("python", _requirements),
    "*requirements*.in": ("python", _requirements),
    "requirements/*.txt": ("python", _requirements),
    "Pipfile": ("python", _pipfile),
    "Cargo.toml": ("rust", _cargo),
    "go.mod": ("golang", _go_mod),
    "pubspec.yaml": ("dart", _pubspec),
    "Gemfile": ("ruby", _gemfile),
    "build.gradle": ("java", _gradle),
    "build.gradle.kts": ("kotlin", _gradle),
    "*.versions.toml": ("kotlin", _version_catalog),
    "pom.xml": ("java", _pom),
    "*.[cf]sproj": ("dotnet", _msbuild),
    "*.tf": ("terraform", _terraform),
    "compose.y*ml": ("", _compose),
    "docker-compose*.y*ml": ("", _compose),
}
_PATTERNS = [(re.compile(translate(glob)), glob.count("/") + 1, reader) for glob, reader in _READERS.items()]


def _reader_of(path: str) -> tuple[str, _Reader] | None:
    names = path.split("/")
    return next((reader for pattern, depth, reader in _PATTERNS if pattern.match("/".join(names[-depth:]))), None)


def is_dependency_file(path: str) -> bool:
    return _reader_of(path) is not None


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


def declared_in(path: str, data: bytes, limits: Limits) -> list[StackItem]:
    """Returns the dependencies in a dependency file, and its language. Raises `ValueError` if it cannot be parsed."""
    found = _reader_of(path)
    assert found, "only dependency files are read"
    language, read = found
    try:
        text = data.decode(json.detect_encoding(data))  # PowerShell's `pip freeze >` writes UTF-16.
        names = list(read(text, limits))
    except Unreadable as error:
        raise ValueError(error.problem.message) from None
    except (ElementTree.ParseError, RecursionError, SkillError) as error:
        raise ValueError(str(error)) from None
    tools = list(_keys(tomllib.loads(text), "tool")) if read is _pyproject else []
    return [
        StackItem(name, path, language, is_tool=name in tools)
        for name in dict.fromkeys([*names, *tools, language])
        if 0 < len(name) <= _LONGEST_NAME
    ]
