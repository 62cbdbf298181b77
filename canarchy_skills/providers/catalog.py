"""The back ends for a catalog's JSON, and for a skill whose files a site's index lists one by one."""

from __future__ import annotations

import json
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, HttpStatusError, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.paths import check_path
from canarchy_skills.model.protocols import Entry, Resolved
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.text import decode
from canarchy_skills.model.wording import listing_hint
from canarchy_skills.net.errors import fetch_error
from canarchy_skills.providers import stored

_WELL_KNOWN_FOLDERS = ("/.well-known/agent-skills", "/.well-known/skills")


class Catalog(NamedTuple):
    """A catalog's JSON, which is known to have a list of skills. The entries are not checked yet."""

    url: str
    """Where it was found. Relative addresses count from there."""
    document: Any

    @property
    def raw_entries(self) -> list[Any]:
        entries: list[Any] = _skills_of(self.document)
        return entries


class CatalogBackend(stored.StoredBackend):
    """Keeps a catalog in the store. Its snapshot id is the hash of its address and JSON."""

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        return Resolved(self._keep(self._read_catalog()))

    def catalog(self, snapshot_id: str) -> Catalog:
        """Returns the stored catalog or, if the store has lost it, the catalog as it is now."""
        data = stored.get(self._store, snapshot_id)
        return Catalog(*json.loads(data)) if data else self._read_catalog()

    def keep_bundled(self) -> str:
        """Stores the small catalog that stands in for PyGPT's when that cannot be had, and returns its snapshot id."""
        return self._keep(_parse(Path(__file__).with_name("fallback_catalog.json").read_bytes(), "", Limits()))

    def _keep(self, catalog: Catalog) -> str:
        return stored.put(self._store, json.dumps([catalog.url, catalog.document]).encode())

    def _read_catalog(self, url: str | None = None) -> Catalog:
        """Returns the catalog that the source is or, for a source that a catalog lists, the one at `url`."""
        limits = self._network.limits
        check_size = partial(limits.check, "catalog_bytes", subject=self._source.address)
        if path := self._local_file():
            check_size(path.stat().st_size)
            return _parse(path.read_bytes(), str(self._source.path), limits)
        client = self._network.client_for(self._source)
        client.access.share_credential()

        def download(address: str) -> Catalog:
            body = BytesIO()
            final_url = self._network.download(self._source, client, address, body, check_size)
            return _parse(body.getvalue(), final_url, limits)

        *guesses, last = [url] if url else _addresses_to_try(client.url)
        for address in guesses:
            try:
                return download(address)
            except SkillError as error:
                # An error with no status counts as a 404: some sites answer every unknown address with a page.
                if error.code != Code.FETCH_FAILED or (isinstance(error, HttpStatusError) and error.status != 404):
                    raise
        return download(last)


class SiteBackend(CatalogBackend):
    """Downloads the files under `.well-known/…/NAME/` that the version 0.1 index beside that folder lists."""

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        client = self._network.client_for(self._source)
        limits = self._network.limits
        folder, _, name = client.url.rpartition("/")
        paths = self._listed_paths(folder, name)
        limits.check("skill_files", len(paths), self._source.address)
        total_bytes = 0

        def check_size(size: int) -> None:
            limits.check("file_bytes", size, f"A file in {self._source.address}")
            limits.check("skill_bytes", total_bytes + size, self._source.address)

        self.downloaded = True
        files = {}
        for path in paths:
            check_path(path, limits)
            data = client.read(f"{client.url}/{quote(path)}", check_size)
            files[path] = Entry("file", stored.put(self._store, data))
            total_bytes += len(data)
        return Resolved(stored.put_listing(self._store, unquote(name), files))

    def _listed_paths(self, folder: str, name: str) -> list[str]:
        entries = self._read_catalog(f"{folder}/index.json").raw_entries
        named = [entry for entry in entries if isinstance(entry, dict) and entry.get("name") == unquote(name)]
        paths = named[0].get("files") if named else None
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            message = f"{folder}/index.json lists no files for {name}."
            raise SkillError(Code.NOT_FOUND, message, listing_hint(folder))
        return paths


def _addresses_to_try(address: str) -> list[str]:
    """Returns where the catalog may be. A bare site, or its `.well-known` folder, stands for the index there."""
    url = urlsplit(address)
    if not url.path or url.path.endswith("/.well-known"):
        site = url.path.removesuffix("/.well-known")
        return [url._replace(path=f"{site}{folder}/index.json").geturl() for folder in _WELL_KNOWN_FOLDERS]
    if url.path.lower().endswith(_WELL_KNOWN_FOLDERS):
        return [url._replace(path=f"{url.path}/index.json").geturl()]
    return [address]


def _parse(data: bytes, url: str, limits: Limits) -> Catalog:
    hint = 'Give the address of a catalog, which is UTF-8 JSON such as {"skills": [...]}.'
    # A value takes far more memory than its text does, so values are counted first, and roughly.
    separators = sum(data.count(byte) for byte in b",[{")
    limits.check("source_entries", separators // 3, url)
    try:
        document = json.loads(decode(data), object_hook=_without_secrets)
    except UnicodeDecodeError:
        raise fetch_error(url, "it is not UTF-8", hint) from None
    except (ValueError, RecursionError) as error:
        raise fetch_error(url, f"it is not JSON ({error})", hint) from None
    if not isinstance(_skills_of(document), list):
        if isinstance(document, dict) and "plugins" in document:
            hint = "Name the repository that has this marketplace, since the file alone has no commit to pin."
        raise fetch_error(url, "it has no list of skills", hint)
    return Catalog(redact(url), document)


def _skills_of(document: Any) -> Any:
    return document.get("skills") if isinstance(document, dict) else document


def _without_secrets(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops any credentials from an object's addresses, because a catalog is cached and shown in searches."""
    return {key: redact(value) if isinstance(value, str) else value for key, value in fields.items()}
