"""A local folder holds what Git says it holds. The real `git` is the judge."""

import os
import shutil
import subprocess
import zipfile
from random import Random

import pytest

from canarchy_skills import Code
from tests.providers.samples import under
from tests.support import Repository, digest, refused, skill_md, write_files

SKILL = {"SKILL.md": skill_md("s")}
SECRET = {"local.json": "secret"}


def listed(folder):
    """The files that Git lists in a folder, under the settings of the test's home."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    output = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    files = set()
    for path in os.fsdecode(output).split("\0")[:-1]:
        if (folder / path / ".git").exists():
            files |= {f"{path.rstrip('/')}/{inner}" for inner in listed(folder / path)}
        elif (folder / path).is_file():
            files.add(path)
    return files


def check_out(kind, base, object_format="sha1"):
    """A work tree with one commit, as a clone, a linked worktree or a submodule."""
    origin = Repository.create(base / "origin", object_format=object_format)
    origin.commit({"README": "x"})
    if kind == "worktree":
        origin.git("worktree", "add", "-b", "topic/one", base / "linked")
        return Repository(base / "linked")
    if kind == "submodule":
        outer = Repository.create(base / "outer", object_format=object_format)
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", origin.path, "inner")
        return Repository(outer.path / "inner")
    return origin


def write_git_file(repo, name, text):
    file = repo.path / repo.git("rev-parse", "--git-path", name)
    write_files(file.parent, {file.name: text})


@pytest.fixture
def fetched_paths(fetch):
    return lambda ref: {file.path for file in fetch(ref).listing}


@pytest.fixture
def packed(home):
    def packed(folder):
        home.ok("pack", folder, "--for", "claude", "--out", home.path / "packed")
        [file] = (home.path / "packed").iterdir()
        with zipfile.ZipFile(file) as archive:
            return {name.partition("/")[2] for name in archive.namelist()}

    return packed


@pytest.fixture
def clone(home):
    """A repository in the working folder, with a skill `s` that has a secret beside it."""
    write_files(home.cwd / "s", SKILL | SECRET)
    write_files(home.path, {"rules": "local.json\n"})
    return Repository.create(home.cwd)


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_info_exclude_counts_where_dot_git_is_a_file(home, fetched_paths, packed, kind):
    repo = check_out(kind, home.cwd)
    write_git_file(repo, "info/exclude", "local.json\n")
    folder = write_files(repo.path / "s", SKILL | SECRET)
    assert fetched_paths(folder) == packed(folder) == {"SKILL.md"}


@pytest.mark.parametrize("rule", [".claude/", ".claude/*", ".claude/**", "*", "**/skills/**/*", "s"])
def test_naming_an_ignored_folder_keeps_the_other_rules(home, fetched_paths, packed, rule):
    Repository.create(home.cwd)
    write_files(home.cwd, {".gitignore": f"local.json\n{rule}\n/.claude/skills/s/keys/*\n"})
    folder = write_files(home.cwd / ".claude/skills/s", SKILL | SECRET | {"docs/a.md": "A.", "keys/a": "x"})
    assert fetched_paths(folder) == packed(folder) == {"SKILL.md", "docs/a.md"}


def test_the_rule_that_ignores_a_named_folder_still_applies_inside_it(home, fetched_paths):
    Repository.create(home.cwd)
    write_files(home.cwd, {".gitignore": "local*\n"} | under("local-skills/s", SKILL | SECRET))
    assert fetched_paths("./local-skills/s") == {"SKILL.md"}


def test_an_ignored_folder_with_tracked_files_holds_only_those(home, clone, fetched_paths, packed):
    write_files(home.cwd, {".gitignore": "s/\n", "s/tracked.md": "A."})
    clone.git("add", "--force", "s/SKILL.md", "s/tracked.md")
    assert fetched_paths("./s") == packed("s") == {"SKILL.md", "tracked.md"}
    home.ok("validate", "s")


@pytest.mark.parametrize(
    "text",
    [
        "[core]\nexcludesFile = ~/rules",
        "[CORE] EXCLUDESFILE=../home/rules ; relative to the root",
        '\ufeff[core]\r\n\texcludesfile = "~/ru"\\\r\nles  # continued\r\n',
        "[include]\npath = ~/included",
        "[core]\nexcludesFile = none\n[include]\npath = ../../home/included",
        "[core]\nbare = false\n[include]\npath = ~/other\n[core]\nexcludesFile = ~/rules",
        "[core]\nignoreCase\nexcludesFile = ~/capitals",
    ],
)
def test_the_repositorys_config_names_an_exclude_file(home, clone, fetched_paths, text):
    includes = {"included": "[core]\nexcludesFile = ~/rules\n", "other": "[core]\nexcludesFile = none\n"}
    write_files(home.path, includes | {"capitals": "LOCAL.*\n"})
    write_git_file(clone, "config", text)
    assert fetched_paths("./s") == listed(home.cwd / "s") == {"SKILL.md"}


@pytest.mark.parametrize("kind", ["clone", "worktree"])
def test_a_condition_of_an_include_holds_when_it_does_for_git(home, fetched_paths, kind):
    repo = check_out(kind, home.path / "code")
    repo.git("remote", "add", "origin", "https://git.example.com/team/s.git")
    folder = write_files(repo.path / "s", SKILL | SECRET)
    write_files(home.path, {"rules": "local.json\n", "included": "[core]\nexcludesFile = ~/rules\n"})
    conditions = [
        *(f"gitdir:{path}" for path in ("~/code/", "~/code", "./code/", "origin/.git", "CODE/", "linked/", "/", "")),
        "gitdir/i:CODE/",
        *(f"onbranch:{branch}" for branch in ("main", "topic/", "topic", "*")),
        *(f"hasconfig:remote.*.url:https://git.example.com/{path}" for path in ("**", "*", "team/")),
        "unknown:x",
    ]
    for condition in conditions:
        write_files(home.path, {".gitconfig": f'[includeIf "{condition}"]\n\tpath = included\n'})
        assert fetched_paths(folder) == listed(folder), condition


def test_a_worktree_has_settings_of_its_own(home, fetched_paths):
    repo = check_out("worktree", home.cwd)
    write_files(home.path, {"rules": "local.json\n"})
    repo.git("config", "extensions.worktreeConfig", "true")
    repo.git("config", "--worktree", "core.excludesFile", "~/rules")
    assert fetched_paths(write_files(repo.path / "s", SKILL | SECRET)) == {"SKILL.md"}
    assert fetched_paths(write_files(home.cwd / "origin/s", SKILL | SECRET)) == {"SKILL.md", "local.json"}


def test_a_tracked_file_under_an_ignore_rule_is_installed(home, clone):
    clone.commit({".gitignore": "lib/\n", "s/lib/util.py": "pass\n"})
    write_files(home.cwd, {"s/lib/built.py": "pass\n"})
    home.ok("add", "./s", "--agent", "claude")
    assert os.listdir(home.cwd / ".claude/skills/s/lib") == ["util.py"]


def test_the_macos_icon_rule_matches_only_the_icon_file(home, clone, fetched_paths):
    write_files(home.cwd, {".gitignore": b"Icon\r\r\n", "s/assets/Icon/a.svg": "x", "s/Icon\r": ""})
    assert fetched_paths("./s") == listed(home.cwd / "s") == {"SKILL.md", "local.json", "assets/Icon/a.svg"}


def test_two_stars_before_an_escaped_slash_need_a_folder(home, clone, fetched_paths):
    write_files(home.cwd / "s", {".gitignore": "**\\/local.json\n", "deep/local.json": "x"})
    assert fetched_paths("./s") == listed(home.cwd / "s") == {"SKILL.md", ".gitignore", "local.json"}


def test_each_repository_under_a_plain_folder_has_its_own_rules(home, fetched_paths):
    for name, rule in (("one", "local.json"), ("two", "other")):
        repo = Repository.create(home.cwd / name)
        write_git_file(repo, "info/exclude", rule)
        write_files(repo.path / "s", SKILL | SECRET)
    assert fetched_paths(".#one/s") == {"SKILL.md"}
    assert fetched_paths(".#two/s") == {"SKILL.md", "local.json"}


def test_a_submodule_under_an_ignore_rule_brings_its_own_files(home, fetched_paths):
    inner = check_out("submodule", home.cwd)
    write_git_file(inner, "info/exclude", "local.json\n")
    write_files(inner.path, SECRET)
    folder = write_files(inner.path.parent, SKILL | {".gitignore": "inner\nREADME\n"})
    assert fetched_paths(folder) == listed(folder) == {"SKILL.md", ".gitignore", ".gitmodules", "inner/README"}


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_sparse_index_still_tracks_what_is_in_its_folders(home, fetched_paths, object_format, is_packed):
    repo = Repository.create(home.cwd, object_format=object_format)
    files = under("far/s", SKILL | {"lib/util.py": "x"})
    repo.commit(files | {".gitignore": "lib/\n", "far/.gitignore": "local.json\n", "near/a": "x"})
    if is_packed:
        repo.git("repack", "-a", "-d")
    repo.git("sparse-checkout", "set", "--cone", "--sparse-index", "near")
    write_files(home.cwd, files | under("far/s", SECRET | {"lib/built.py": "x"}))
    assert fetched_paths("./far/s") == {"SKILL.md", "lib/util.py"}


def test_rules_that_a_sparse_checkout_leaves_off_the_disk_count(home, fetched_paths):
    repo = Repository.create(home.cwd)
    repo.commit(under("s", SKILL) | {".gitignore": "local.json\n"})
    repo.git("sparse-checkout", "set", "--no-cone", "/s/")
    write_files(home.cwd / "s", SECRET)
    assert listed(home.cwd) == {"s/SKILL.md"}
    assert fetched_paths("./s") == {"SKILL.md"}


def test_a_large_split_index_forgets_what_was_removed(home, clone, fetched_paths):
    clone.commit({".gitignore": "*.log\n"} | {f"s/{n // 130}/{n}.log": "" for n in range(300)})
    clone.git("config", "splitIndex.maxPercentChange", "100")
    clone.git("update-index", "--split-index")
    clone.git("rm", "-r", "--cached", "s/0", "s/2/299.log")
    assert fetched_paths("./s") == listed(home.cwd / "s")


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:70], lambda data: data.replace(b"s/", b"t/")])
def test_a_damaged_index_is_refused_with_a_hint_that_mends_it(home, clone, fetched_paths, fetch, damage):
    clone.commit({})
    index = home.cwd / ".git/index"
    index.write_bytes(damage(index.read_bytes()))
    assert "git reset" in refused(Code.FETCH_FAILED, fetch, "./s").hint
    index.unlink()
    clone.git("reset")
    assert fetched_paths("./s") == {"SKILL.md", "local.json"}


def test_a_worktree_that_lost_its_repository_is_refused(home, fetch):
    folder = write_files(check_out("worktree", home.cwd).path / "s", SKILL | SECRET)
    shutil.rmtree(home.cwd / "origin")
    assert "git worktree repair" in refused(Code.FETCH_FAILED, fetch, folder).hint


@pytest.mark.parametrize("stray", ["s/.git/stray", "s/.git"])
def test_a_stray_dot_git_does_not_hide_the_repository(home, clone, fetched_paths, stray):
    write_files(home.cwd, {".gitignore": "local.json\n", stray: ""})
    assert fetched_paths("./s") == {"SKILL.md"}


def test_a_hostile_config_runs_nothing_and_waits_for_nothing(home, clone, fetched_paths):
    for pipe in (home.path / "pipe", home.cwd / ".git/commondir"):
        os.mkfifo(pipe)
    text = "[include]\npath = ~/pipe\npath = /dev/zero\npath = ~\n[core]\nexcludesFile = ~/pipe\nfsmonitor = touch ran"
    write_files(home.cwd, {".git/config": text})
    assert fetched_paths("./s") == {"SKILL.md", "local.json"}
    assert not (home.cwd / "ran").exists()
    home.ok("init", "new")


def test_a_repository_that_is_read_at_a_revision_waits_for_no_included_pipe(home, clone, fetched_paths):
    clone.commit({})
    os.mkfifo(home.path / "pipe")
    clone.git("config", "include.path", f"{home.path}/pipe")
    assert "SKILL.md" in fetched_paths(".#s@HEAD")


def test_a_partial_clone_that_lacks_a_file_is_named_as_the_cause(home, clone, fetch):
    clone.commit({})
    clone.git("config", "uploadpack.allowFilter", "true")
    clone.git("clone", "--bare", "--filter=blob:none", f"file://{home.cwd}", f"{home.path}/partial.git")
    assert "partial clone" in refused(Code.FETCH_FAILED, fetch, f"{home.path}/partial.git#s").hint


@pytest.mark.parametrize(
    "text", ["[include]\n" + "path = config\n" * 50, "[include]\npath = ~/private", "[core]\nignoreCase = s3cret"]
)
def test_a_config_that_git_refuses_is_refused_without_being_quoted(home, clone, fetch, text):
    write_files(home.path, {"private": "machine example.com password s3cret\n"})
    write_files(home.cwd, {".git/config": text})
    error = refused(Code.CONFIG_INVALID, fetch, "./s")
    assert "s3cret" not in f"{error.message} {error.hint} {error.detail}"


def test_a_config_that_repeats_a_long_section_name_is_refused(home, clone, fetch):
    write_files(home.cwd, {".git/config": f"[{'a' * 100_000}]\n" + "k\n" * 100_000})
    refused(Code.CONFIG_INVALID, fetch, "./s")


def test_a_pin_gives_its_bytes_or_a_mismatch_once_a_file_is_ignored(home, clone, new_library, fetch):
    library = new_library()
    pin = library.fetch("./s").pin
    clone.git("config", "core.excludesFile", "~/rules")
    assert library.fetch(pin).sha256 == digest(SKILL | SECRET)
    refused(Code.INTEGRITY_MISMATCH, fetch, pin)


FOLDERS = ["lib", "Icon", "d e", "é"]
FILES = ["a", "A.log", "b.log", "ab", "#x", "!y", "z ", "[q]"]
PATTERNS = [*FOLDERS, *FILES, "*", "**", "*.log", "*.LOG", "LIB", "a*", "?", "[a-b]*", "[!a]", "\\#x", "\\!y", "z\\ "]


def random_rules(random):
    lines = []
    for _ in range(random.randint(1, 5)):
        separator = random.choice(["/", "/", "/", "/**/", "\\/"])
        pattern = separator.join(random.choices(PATTERNS, k=random.choice([1, 1, 1, 2])))
        start = random.choice(["", "", "", "/", "!", "**/"])
        end = random.choice(["", "", "", "", "/", " ", "/ ", "\r", " \r", "\r\r", "\t", "\\"])
        lines.append(start + pattern + end)
    return "\n".join(lines).encode()


def fill_at_random(repo, folder, random):
    """Writes files and rules, and tracks some of the files in an index of some kind."""
    files = {"/".join([*random.choices(FOLDERS, k=random.randint(0, 2)), random.choice(FILES)]) for _ in range(50)}
    write_files(folder, dict.fromkeys(files, "x"))
    for place in (folder, *(folder / name for name in random.sample(FOLDERS, 2))):
        write_files(place, {".gitignore": random_rules(random)})
    write_git_file(repo, "info/exclude", random_rules(random))
    write_files(repo.path, {"personal": random_rules(random)})
    repo.git("config", "core.excludesFile", "personal")
    repo.git("config", "core.ignoreCase", random.choice(["true", "false"]))
    repo.git("config", "splitIndex.maxPercentChange", "100")
    tracked = [folder / path for path in random.sample(sorted(files), 12)]
    repo.git("--literal-pathspecs", "add", "--force", *tracked[:8])
    repo.git("update-index", "--index-version", random.choice("24"))
    repo.git("update-index", random.choice(["--split-index", "--no-split-index"]))
    repo.git("--literal-pathspecs", "add", "--force", *random.choice([[], ["--intent-to-add"]]), *tracked[8:])
    repo.git("update-index", "--force-remove", *tracked[:2])
    tracked[2].unlink()


@pytest.mark.parametrize("seed", range(24))
def test_a_random_checkout_holds_what_git_lists(home, fetched_paths, seed):
    random = Random(seed)
    kind = random.choice(["clone", "worktree", "submodule"])
    repo = check_out(kind, home.cwd, random.choice(["sha1", "sha256"]))
    folder = repo.path / random.choice([".", "s", "skills/s"])
    write_files(repo.path, {".gitignore": random_rules(random)})
    write_files(folder, SKILL)
    repo.git("add", "--force", folder / "SKILL.md")
    fill_at_random(repo, folder, random)
    if random.random() < 0.4:
        nested = Repository.create(folder / "nested")
        fill_at_random(nested, nested.path, random)
    assert fetched_paths(folder) == listed(folder)
