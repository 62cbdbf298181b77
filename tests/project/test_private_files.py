"""A user's secrets stay in the skill's folder, and what Git left out of a commit stays in the skill."""

import pytest

from tests.project.user import AGENTS, skill
from tests.support import Repository, read_files

PDF = f"{AGENTS}/pdf"
PATCH = "skill-patches/pdf.patch"
SECRET = "KEY=hunter2\n"
SHIPPED = {
    ".env": "KEY=\n",
    ".env.example": "KEY=\n",
    "keys.json": "{}",
    "keys.sh": "KEY=\n",
    "dist/tool.js": "run();\n",
}


@pytest.fixture
def user(user, repo):
    repo.commit({f"skills/pdf/{path}": text for path, text in SHIPPED.items()})
    user.add([f"{repo.url}#pdf"])
    return user


@pytest.fixture(
    params=[
        (".env", {}),
        ("notes/.env.local", {}),
        ("#PROD [1].ENV", {}),
        ("token.json", {".gitignore": "token.json\n"}),
        ("token.json", {".gitignore": f"/{PDF}/token.json\n"}),
        ("token.json", {".gitignore": ".agents/\ntoken.json\n"}),
        ("token.json", {".git/info/exclude": "token.*\n"}),
        ("auth/a/token", {".gitignore": "auth/\n"}),
        ("keys.json", {".gitignore": "keys.json\n"}),
        ("keys.sh", {".gitignore": "keys.sh\n"}),
        (".npmrc", {}),
    ],
    ids=str,
)
def secret(request, user):
    """The path of a file that the user has put a secret in."""
    path, rules = request.param
    Repository.create(user.root)
    user.write(rules | {f"{PDF}/{path}": SECRET})
    return f"{PDF}/{path}"


def test_a_secret_is_neither_shown_nor_saved(user, secret):
    user.write({f"{PDF}/notes/more.md": "Mine.\n"})
    [edited] = user.diff_local()
    assert [file.path for file in edited.files] == ["notes/more.md"]
    saved = user.patch("pdf").saved
    assert "hunter2" not in user.read(PATCH)
    assert secret.removeprefix(f"{PDF}/") not in [file.path for file in saved]
    assert "Left out of the patch" in user.warnings[0]
    assert user.read(secret) == SECRET
    assert user.verify().faults == []


def test_a_secret_lasts_through_updates_and_disabling_and_is_backed_up_on_removal(user, repo, secret):
    user.patch("pdf")
    assert user.sync(locked=True).steps == []
    repo.commit(skill("pdf", "Two.\n") | {"skills/pdf/.env": "KEY=\nMORE=\n"})
    assert user.update().backups == []
    assert "Two." in user.read(f"{PDF}/SKILL.md")
    assert user.read(secret) == SECRET
    user.set_enabled(["pdf"], False)
    assert user.set_enabled(["pdf"], True).backups == []
    assert user.read(secret) == SECRET
    backup = dict(user.remove(["pdf"]).backups)[user.root / PDF]
    assert read_files(backup)[secret.removeprefix(f"{PDF}/")] == SECRET.encode()


def test_patch_keeps_a_new_secret_file_out_of_the_committed_copies_too(user):
    git = Repository.create(user.root)
    user.write({f"{PDF}/prod.env": SECRET})
    user.patch("pdf")
    git.git("add", "--all")
    assert "hunter2" not in git.git("diff", "--cached")


def test_a_project_that_is_not_yet_in_git_has_its_rules_too(user):
    user.write({".gitignore": "token.json\n", f"{PDF}/token.json": SECRET, f"{PDF}/a.md": "Mine.\n"})
    user.patch("pdf")
    assert "hunter2" not in user.read(PATCH)


def test_an_env_file_that_nobody_filled_in_is_updated(user, repo):
    repo.commit({"skills/pdf/.env": "NEW=\n"})
    user.update()
    assert user.read(f"{PDF}/.env") == "NEW=\n"


@pytest.mark.parametrize("rule", [".agents/", ".agents/**", ".agents/skills/*", "dist/"])
def test_patch_names_each_file_that_it_saves_wherever_the_copies_are_ignored(user, rule):
    Repository.create(user.root)
    edits = {"a.json": "{}", ".env.example": "NEW=\n", "dist/tool.js": "mine();\n", "run.sh": None}
    user.write({".gitignore": rule} | {f"{PDF}/{path}": text for path, text in edits.items()})
    lines = ["changed .env.example", "added a.json", "changed dist/tool.js", "deleted run.sh"]
    assert "".join(f"  {line}\n" for line in lines) in user.home.run("patch", "pdf", "--dry-run").stdout
    assert [f"{file.action} {file.path}" for file in user.patch("pdf").saved] == lines


def test_an_ignored_file_that_an_agent_acts_on_is_an_edit_and_is_still_not_passed_on(user):
    Repository.create(user.root)
    server = '{"mcpServers": {"a": {"command": "a", "env": {"KEY": "hunter2"}}}}'
    user.write({".gitignore": ".mcp.json\n", f"{PDF}/.mcp.json": server})
    assert user.fails("SKILL_CONFLICT", "sync").detail["files"] == [".mcp.json"]
    assert "ignores" in user.fails("SKILL_CONFLICT", "patch", "pdf").message
    assert "hunter2" not in user.home.run("diff", "--local").stdout


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude"])
def test_a_file_that_git_left_out_is_no_deletion_and_one_that_was_committed_is(user, new_user, rules):
    git = Repository.create(user.root)
    user.write({rules: "dist/\n"})
    git.git("add", "--all")
    git.git("commit", "--message", "Add pdf")
    teammate = new_user()
    git.git("clone", str(user.root), str(teammate.root))
    assert teammate.diff_local() == []
    teammate.write({f"{PDF}/a.md": "Mine.\n", f"{PDF}/run.sh": None})
    teammate.patch("pdf")
    assert "dist/tool.js" not in teammate.read(PATCH)
    assert teammate.read(f"{PDF}/dist/tool.js") == SHIPPED["dist/tool.js"]
    assert "run.sh" not in teammate.files("pdf")


def test_a_file_that_git_cleaned_away_is_no_deletion(user):
    git = Repository.create(user.root)
    user.write({".gitignore": "dist/\n", f"{PDF}/a.md": "Mine.\n"})
    git.git("clean", "-Xdf", AGENTS)
    assert "dist/tool.js" not in user.files("pdf")
    user.patch("pdf")
    assert "dist/tool.js" in user.files("pdf")


def test_an_ignored_file_that_a_server_only_reads_is_kept(user, repo):
    repo.commit({"skills/pdf/.mcp.json": '{"mcpServers": {"a": {"command": "a", "args": ["--key", "token.json"]}}}'})
    user.home.ok("update", "--yes")
    user.write({".gitignore": "token.json\n", f"{PDF}/token.json": SECRET})
    assert user.sync().steps == []
    assert user.read(f"{PDF}/token.json") == SECRET


def test_the_hint_for_a_new_secret_file_says_to_ignore_it(user):
    user.write({f"{PDF}/prod.env": SECRET})
    assert ".gitignore" in user.fails("SKILL_CONFLICT", "sync").hint
    user.write({".gitignore": "prod.env\n"})
    assert user.sync().steps == []
