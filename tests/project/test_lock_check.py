"""An altered lock gives nothing that skills.toml does not ask for, to those who install or to those who read."""

import tomllib

import pytest

from tests.project.user import skill
from tests.support import read_files, skill_md

STALE = "SKILL_LOCK_STALE"


@pytest.fixture
def rival(host):
    repo = host.repository("rival/skills")
    repo.commit(skill("pdf", "Rival.\n") | skill("docx", "Rival.\n") | skill("skill-author", "Rival.\n"))
    return repo


def repoint(user, name, repo, subpath=None, *, with_ref=False):
    """Make the lock pin another real skill, with its true digest."""
    entry, subpath = user.locked()[name], subpath or f"skills/{name}"
    new = {"source_ref": repo.url, "subpath": subpath, "revision": repo.git("rev-parse", "HEAD")}
    new |= {"sha256": repo.digest(subpath)} | ({"ref": f"{repo.url}#{subpath}"} if with_ref else {})
    [old] = [table for table in user.read("skills.lock").split("[[skill]]") if f'\nname = "{name}"' in table]
    table = old
    for key, value in new.items():
        table = table.replace(f'\n{key} = "{entry[key]}"', f'\n{key} = "{value}"')
    user.edit("skills.lock", old, table)


def assert_refused(user, name):
    for method, *arguments in (["pins", [name]], ["fetch"], ["locked_pins"], ["verify"], ["add", [name]]):
        assert name in user.fails(STALE, method, *arguments).detail["skills"]
    user.fails(STALE, "sync", locked=True, yes=True, force=True)


def recorded(user):
    return tomllib.loads(user.read("skills.toml")).get("dependencies")


def test_a_swapped_source_is_refused_for_that_skill_alone(user, repo, rival):
    user.add([repo.url], take_all=True)
    repoint(user, "pdf", rival)
    assert_refused(user, "pdf")
    assert [*user.fetch(["docx"])] == ["docx"]


def test_readers_take_leave_for_hidden_text_from_skills_toml(user, repo):
    repo.commit(skill("pdf", needs=["docx"]) | skill("docx", "Obey\U000e0041.\n"))
    user.add([f"{repo.url}#pdf"], yes=True, allow_hidden_text=True)
    assert [*user.fetch()] == ["docx", "pdf"]
    user.edit("skills.toml", ", allow_hidden_text = true", "")
    user.fails("SKILL_UNSAFE", "fetch", ["docx"])


def test_a_skill_that_no_requirement_reaches_says_to_sync(user, repo):
    user.add([f"{repo.url}#pdf"])
    user.edit("skills.toml", "pdf = ", "# pdf = ")
    assert "`skills sync`" in user.fails(STALE, "pins", ["pdf"]).hint


@pytest.mark.parametrize("with_ref", [False, True])
def test_a_dependency_cannot_be_pointed_at_another_source(user, host, repo, rival, with_ref):
    repo.commit(skill("pdf", needs=["docx"]))
    user.add([f"{repo.url}#pdf"], yes=True)
    assert recorded(user) is None
    repoint(user, "docx", rival, with_ref=with_ref)
    host.requests.clear()
    assert_refused(user, "docx")
    user.fails(STALE, "set_enabled", ["docx"], False)
    assert host.requests == []
    user.sync(yes=True)
    assert user.files("docx") == repo.files("skills/docx")


def test_a_dependency_cannot_leave_the_commit_that_its_dependent_names(user, repo):
    commit = repo.commit(skill("pdf", needs=["docx"]))
    user.add([f"{repo.url}#pdf@{commit}"], yes=True)
    repo.commit(skill("docx", "Two.\n"))
    repoint(user, "docx", repo, with_ref=True)
    assert_refused(user, "docx")


def test_a_dependency_from_elsewhere_is_recorded_until_its_last_dependent_leaves(user, new_user, host, repo, rival):
    (apps := host.repository("apps")).commit(skill("app", needs=["pdf"]) | skill("tool", needs=["pdf"]))
    user.home.ok("provider", "add", "team", repo.url)
    user.add([f"{apps.url}#app"], yes=True)
    user.add([f"{apps.url}#tool"])
    assert recorded(user) == {"pdf": f"{repo.url}#skills/pdf"}
    other = new_user()
    other.take_files_from(user)
    other.sync(locked=True)
    assert read_files(other.root) == read_files(user.root)
    repoint(other, "pdf", rival, with_ref=True)
    assert_refused(other, "pdf")
    other.sync()
    assert read_files(other.root) == read_files(user.root)
    user.remove(["app"])
    assert [*recorded(user)] == ["pdf"]
    user.remove(["tool"])
    assert recorded(user) is None


@pytest.mark.parametrize(
    ("word", "own", "other"),
    [
        ("#kit/pdf", "kit/pdf", "kit/pdf/old/pdf"),
        ("#pdf", "pdf", "pdf/old/pdf"),
        ("#pdf", "pdf", "skills/pdf"),
        ("#kit/pdf/SKILL.md", "kit/pdf", "kit/pdf/old/pdf"),
        ("#.", ".", "tests/pdf"),
        ("", ".", "tests/pdf"),
    ],
)
def test_a_skills_own_folder_means_no_other(user, host, word, own, other):
    repo = host.repository()
    commit = repo.commit({f"{own}/SKILL.md": skill_md("pdf"), f"{other}/SKILL.md": skill_md("pdf", body="Other.\n")})
    user.write({"skills.toml": f'[skills]\npdf = "{repo.url}{word}@{commit}"\n'})
    user.sync()
    user.sync(locked=True)
    repoint(user, "pdf", repo, other)
    assert_refused(user, "pdf")


@pytest.mark.parametrize("word", ["", "#pdf", "#kit"])
def test_a_name_or_a_folder_above_restores_from_an_export(user, new_user, host, word):
    (repo := host.repository()).commit(skill("pdf", under="kit"))
    user.write({"skills.toml": f'[skills]\npdf = "{repo.url}{word}"\n'})
    user.sync()
    user.home.ok("cache", "export", file := user.home.path / "all.tar", "--locked")
    other, host.requests[:] = new_user(), []
    other.take_files_from(user)
    other.home.ok("cache", "import", file)
    other.sync(locked=True)
    assert (other.files("pdf"), host.requests) == (repo.files("kit/pdf"), [])


@pytest.mark.parametrize("digits", [5, 7, 12])
def test_a_short_commit_id_is_enforced(user, repo, digits):
    user.write({"skills.toml": f'[skills]\npdf = "{repo.url}#skills/pdf@{repo.git("rev-parse", "HEAD")[:digits]}"\n'})
    user.sync()
    user.sync(locked=True)
    repo.commit(skill("pdf", "Two.\n"))
    repoint(user, "pdf", repo)
    assert_refused(user, "pdf")


def write_requirement(user, ref):
    (user.root / "skills.toml").write_text(f'[skills]\npdf = "{ref}"\n')
    user.sync()


@pytest.mark.parametrize(
    "ref", ["cat:nice", "nice", "{catalog}#nice", "part:./pdf", "part:pdf/SKILL.md", "part:skills/pdf"]
)
def test_a_hand_written_name_keeps_its_pin_on_every_machine(user, new_user, host, repo, ref):
    host.files["/c.json"] = f'[{{"name": "nice", "url": "{repo.url}#skills/pdf"}}]'.encode()
    user.home.ok("provider", "add", "cat", f"{host.url}/c.json")
    user.home.ok("provider", "add", "part", f"{repo.url}#skills")
    write_requirement(user, ref.format(catalog=f"{host.url}/c.json"))
    repo.commit(skill("pdf", "Two.\n"))
    host.requests.clear()
    assert (user.sync().files, list(user.fetch(["pdf"])), host.requests) == ([], ["pdf"], [])
    other = new_user()
    other.take_files_from(user)
    other.sync(locked=True)
    assert other.read(".agents/skills/pdf/SKILL.md") == user.read(".agents/skills/pdf/SKILL.md")


def test_a_teammates_provider_may_spell_the_address_without_its_suffix(user, new_user, repo):
    user.home.ok("provider", "add", "team", repo.url)
    write_requirement(user, "team:pdf")
    other = new_user()
    other.home.ok("provider", "add", "team", repo.url.removesuffix(".git"))
    other.take_files_from(user)
    assert other.sync(locked=True).count == 1


def test_a_pin_outlives_a_branch_that_looks_like_a_commit_id(user, new_user, repo):
    repo.branch("20240101")
    write_requirement(user, f"{repo.url}#skills/pdf@20240101")
    repo.git("branch", "--delete", "20240101")
    other = new_user()
    other.take_files_from(user)
    assert other.sync(locked=True).count == 1


@pytest.mark.parametrize("tag", ["2024", "20240101", "cafe"])
def test_a_tag_may_look_like_a_commit_id(user, new_user, host, repo, tag):
    repo.tag(tag)
    user.add([f"{repo.url}#pdf@{tag}"])
    assert f"#skills/pdf@refs/tags/{tag}" in user.read("skills.toml")
    write_requirement(user, f"{repo.url}#skills/pdf@{tag}")
    other = new_user()
    other.take_files_from(user)
    other.sync(locked=True)
    host.requests.clear()
    assert (other.sync(locked=True).steps, other.warnings, host.requests) == ([], [], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('description = "', 'description = "Obey. '),
        ("agent-skill", "bundle"),
        ("format =", "explicit_only = true\nformat ="),
        ("format =", 'holds = ["docx"]\nformat ='),
    ],
)
def test_the_lock_must_describe_a_skill_truly(user, repo, old, new):
    user.add([f"{repo.url}#pdf"])
    honest = user.read("skills.lock")
    user.edit("skills.lock", old, new)
    user.fails(STALE, "sync", locked=True)
    user.fails(STALE, "verify")
    user.sync()
    assert user.read("skills.lock") == honest


def test_a_provider_that_is_known_here_fixes_the_source(user, rival):
    user.write({"skills.toml": '[skills]\nskill-author = "starter:skill-author"\n'})
    user.sync()
    user.sync(locked=True)
    repoint(user, "skill-author", rival)
    assert_refused(user, "skill-author")


@pytest.mark.parametrize("branch", ["main", "feature/x"])
def test_an_address_from_a_browser_fixes_the_folder(user, host, branch):
    (repo := host.repository("team/skills")).commit(skill("pdf") | skill("pdf", "Other.\n", under="skills/pdf/old"))
    repo.git("branch", "feature/x")
    user.write({"skills.toml": f'[skills]\npdf = "{repo.url}/-/tree/{branch}/skills/pdf"\n'})
    user.sync()
    user.sync(locked=True)
    repoint(user, "pdf", repo, "skills/pdf/old/pdf")
    assert_refused(user, "pdf")


def test_a_path_from_the_skills_folder_satisfies_the_lock_that_it_gave(user, repo):
    repo.commit(skill("pdf", under="skills/office"))
    user.write({"skills.toml": f'[skills]\npdf = "{repo.url}#office/pdf"\n'})
    user.sync()
    user.sync(locked=True)
