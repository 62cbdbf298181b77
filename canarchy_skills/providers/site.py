"""The back end of one skill in a version 0.1 site index, whose files are served one by one."""

from __future__ import annotations

from io import BytesIO
from urllib.parse import quote, unquote

from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import check_path
from canarchy_skills.model.protocols import Entry, Resolved
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.wording import command_hint
from canarchy_skills.providers import stored
from canarchy_skills.providers.catalog import download


class SiteBackend(stored.StoredBackend):
    """Downloads the files under `.well-known/…/NAME/` that the index beside that folder lists."""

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
            body = BytesIO()
            client.download(f"{client.url}/{quote(path)}", body, check_size)
            data = body.getvalue()
            files[path] = Entry("file", stored.put(self._store, data))
            total_bytes += len(data)
        return Resolved(stored.put_listing(self._store, unquote(name), files))

    def _listed_paths(self, folder: str, name: str) -> list[str]:
        index = download(self._source, self._network, f"{folder}/index.json")
        paths = None
        for entry in index.raw_entries:
            if isinstance(entry, dict) and entry.get("name") == unquote(name):
                paths = entry.get("files")
                break
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            message = f"{folder}/index.json lists no files for {name}."
            hint = f"{command_hint('search', '--provider', folder)} shows what it has."
            raise SkillError(Code.NOT_FOUND, message, hint)
        return paths
