"""The catalog formats. They agree on an entry's name and description, and differ in how it links to its skill."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from canarchy_skills.model.source import ARCHIVES, REPOSITORY
from canarchy_skills.model.text import valid_utf8, without_hidden
from canarchy_skills.model.wording import one_line
from canarchy_skills.providers.catalog import Catalog
from canarchy_skills.references.reference import format_reference


class EntryLink(NamedTuple):
    """Where an entry's skill is."""

    reference: str
    """It is remote content, and is judged as such when it is followed."""
    download_sha256: str | None = None
    """The hash that the catalog declares for the file there."""


class CatalogEntry(NamedTuple):
    name: str
    description: str
    author: str | None
    standard: str | None
    version: str | None
    link: EntryLink


EntryFields = Mapping[str, Any]
"""An entry's JSON object, with its text made safe to show."""

CatalogFormat = Callable[[Catalog, EntryFields], EntryLink | None]
"""Returns an entry's link, or None if the entry is not in this format. Raises `ValueError` if it is invalid."""


def _site_index_0_2(catalog: Catalog, fields: EntryFields) -> EntryLink | None:
    """A site's index with a `$schema`: each entry is one file or archive, with its digest."""
    kind = _text(fields, "type")
    if kind is None or not isinstance(catalog.document, dict) or "$schema" not in catalog.document:
        return None
    address = _address(fields)
    # Many sites follow a checklist that calls the digest `sha256`, and leaves the words for `type` open.
    declared = fields.get("digest") or fields.get("sha256")
    digest = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", str(declared).lower())
    if not digest or not address:
        raise ValueError("it needs a url and a sha256 digest")
    is_download = kind in ("skill-md", "archive") or address.lower().endswith(ARCHIVES)
    if not is_download:
        raise ValueError("its type is neither skill-md nor archive")
    url = urljoin(catalog.url, address)
    return EntryLink(f"archive+{url}" if url.startswith("http") else url, digest[1])


def _by_address(catalog: Catalog, fields: EntryFields) -> EntryLink | None:
    """A `url` or `source_url`, as in PyGPT's catalog."""
    address = _address(fields)
    if not address:
        return None
    is_from_site_root = address.startswith("/") and "/.well-known/" in catalog.url
    is_relative = address.startswith(("./", "../")) or is_from_site_root
    if is_relative and "://" in catalog.url:
        return EntryLink(urljoin(catalog.url, address))
    return EntryLink(address)


def _by_repository(catalog: Catalog, fields: EntryFields) -> EntryLink | None:
    """A `repo`, with an optional `path` and `ref`."""
    repository = _text(fields, "repo")
    if repository is None:
        return None
    if re.fullmatch(REPOSITORY, repository):
        repository = f"github:{repository}"
    return EntryLink(format_reference(repository, _text(fields, "path"), _text(fields, "ref")))


def _site_index_0_1(catalog: Catalog, fields: EntryFields) -> EntryLink | None:
    """A site's index that lists each skill's `files`, which are served from a folder of the skill's name."""
    if "files" not in fields or "/.well-known/" not in catalog.url:
        return None
    return EntryLink(urljoin(catalog.url, quote(fields["name"], safe="")))


# An entry is read by the first format that claims it.
CATALOG_FORMATS: tuple[CatalogFormat, ...] = (_site_index_0_2, _by_address, _by_repository, _site_index_0_1)


def read_entry(catalog: Catalog, raw: Any) -> CatalogEntry:
    """Reads one of a catalog's entries. Raises `ValueError`, with the reason, if it leads to no skill."""
    if not isinstance(raw, dict):
        raise ValueError("it is not an object")
    fields = {key: _clean(value) if isinstance(value, str) else value for key, value in raw.items()}
    name = _text(fields, "name")
    if not name:
        raise ValueError("it has no name")
    link = next(filter(None, (read_link(catalog, fields) for read_link in CATALOG_FORMATS)), None)
    if not link:
        raise ValueError("it has no url")
    return CatalogEntry(
        name=name,
        description=_text(fields, "description") or "",
        author=_text(fields, "author"),
        standard=_text(fields, "standard"),
        version=_text(fields, "version"),
        link=link,
    )


def _address(fields: EntryFields) -> str | None:
    return _text(fields, "url") or _text(fields, "source_url")


def _text(fields: EntryFields, key: str) -> str | None:
    value = fields.get(key)
    return value if isinstance(value, str) else None


def _clean(text: str) -> str:
    return one_line(valid_utf8(without_hidden(text)))
