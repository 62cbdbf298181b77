"""Has a repository's skills come in the same request as their manifests, for a command that wants them all."""

from canarchy_skills.discovery.tree import Tree, is_under_test_folder
from canarchy_skills.library import named_providers
from canarchy_skills.library.session import Session
from canarchy_skills.library.source_index import SourceIndex
from canarchy_skills.model.package import ENTRY
from canarchy_skills.model.paths import parent
from canarchy_skills.model.protocols import Entry
from canarchy_skills.model.text import as_text
from canarchy_skills.references.reference import Reference


def expect_every_skill(session: Session, ref: Reference) -> None:
    """Announces the files of the skills under `ref`, if its index is yet to be built. Each is scanned as it arrives."""
    if not ref.source or ref.source.kind != "git" or ref.source.path or session.settings.offline:
        return
    session.import_while_waiting("canarchy_skills.search.indexing", "canarchy_skills.security.scan")
    scope = named_providers.scope_of(session, ref)
    commit = named_providers.resolve_scope(session, scope).snapshot_id
    if SourceIndex(session, scope, commit).path.exists():
        return
    opened = session.open(scope.source)
    files, skill_count = _files_of_skills(opened.shared_tree(commit), scope.folder)

    from canarchy_skills.providers.git.backend import ExpectedFiles
    from canarchy_skills.security.hidden_text import has_hidden_characters
    from canarchy_skills.security.scan import scan

    def scan_early(file: Entry) -> None:
        data = opened.backend.read(file)
        has_hidden_characters(data)
        if as_text(data):
            scan(data)

    if files:
        opened.repository.expect_files(ExpectedFiles(files, skill_count, scan_early))


def _files_of_skills(tree: Tree, top: str) -> tuple[set[Entry], int]:
    """Returns the files in the folders that have a `SKILL.md`, and how many such folders there are."""
    files: set[Entry] = set()
    inside_skills = set()
    skill_count = 0
    for path, children in tree.walk(top):
        is_skill = ENTRY in children and not is_under_test_folder(path, top)
        if is_skill or parent(path) in inside_skills:
            skill_count += is_skill
            inside_skills.add(path)
            files.update(entry for entry in children.values() if entry.is_file)
    return files, skill_count
