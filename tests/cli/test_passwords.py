"""An address with a password may be pasted in any place, and is never printed or saved."""

import click
import pytest

from canarchy_skills import Library, Project, SkillError
from canarchy_skills.cli.app import skills
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from tests.policy.test_every_command import command_names
from tests.support import skill_md, write_files

SECRET = "hunter2"


def places(name):
    """Yields, for each argument and option of a command that takes text, the words that come before its value."""
    command = skills
    for word in name.split():
        command = command.get_command(None, word)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for position in range(len(arguments)):
        yield ["skill-author"] * position
    required = ["skill-author" for each in arguments if each.required]
    for option in command.params:
        if isinstance(option, click.Option) and not option.is_flag:
            yield [*required, option.opts[-1]]


@pytest.mark.parametrize(
    "form", ["http://me:{0}@{1}/e.zip?token={0}", "me:{0}@{1}/e.zip?token={0}", "me:{0}@localhost"]
)
def test_no_argument_or_option_repeats_a_password(home, refusing_url, form):
    address = form.format(SECRET, refusing_url.partition("://")[2])
    home.ok("add", "starter:skill-author")
    leaks = []
    for name in command_names():
        for words in places(name) if name != "mcp" else ():
            for mode in ("--text", "--json"):
                result = home.run(*name.split(), *words, address, mode)
                if SECRET in result.stdout + result.stderr:
                    leaks.append((name, words, result.stdout + result.stderr))
    assert leaks == []
    for path in home.path.parent.rglob("*"):
        assert SECRET not in path.name
        assert not path.is_file() or SECRET.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("skills.toml", '[skills]\npdf = "{}#pdf"'),
        ("skills.toml", "[skills]\npdf = {}"),
        ("skills.toml", '[skills]\n"{}" = "starter:skill-author"'),
        ("skills.toml", 'agents = ["{}"]'),
        ("skills.toml", '[skills]\nown = {{ ref = "starter:skill-author", patch = "{}" }}'),
        ("~/.config/canarchy-skills/config.toml", '[providers.team]\nsource = "{}"'),
        ("~/.config/canarchy-skills/config.toml", 'default_provider = "{}"'),
        ("~/.config/canarchy-skills/config.toml", '[policy]\nallow = ["{}"]'),
        ("~/.gitconfig", '[url "{}"]\ninsteadOf = https://github.com/'),
        ("~/.gitconfig", "[http]\nproxy = {}"),
    ],
)
def test_no_command_repeats_a_password_from_a_file(home, refusing_url, file, text):
    address = f"{refusing_url.replace('://', f'://me:{SECRET}@')}/team/skills.git"
    folder = home.path if file.startswith("~/") else home.cwd
    write_files(folder, {file.removeprefix("~/"): text.format(address) + "\n"})
    for command in ("sync", "list", "outdated", "search", "provider list", "cache refresh", "fetch pdf", "fetch o/r"):
        result = home.run(*command.split(), "--json")
        assert SECRET not in result.stdout + result.stderr, command


@pytest.mark.parametrize("option", ["--agent", "--skill", "--plugin", "--rev"])
def test_an_address_is_refused_as_an_option_of_a_valid_source(home, option):
    refused = home.fails("INVALID_ARGUMENTS", "add", "builtin:starter", option, f"http://me:{SECRET}@127.0.0.1/x")
    assert SECRET not in refused.stdout + refused.stderr


@pytest.mark.parametrize(
    "address",
    [
        "me:{}@host/e.zip",
        "j.doe:{}@example.com/e.zip",
        "me:a@{}@host:3128",
        "example.com/e.zip?token={}",
        "me:{}@example.com",
        "j.doe:{}@git.example.com",
        "me:{}@127.0.0.1",
    ],
)
def test_an_address_with_no_scheme_is_not_repeated(home, address):
    for words in (["cache", "import"], ["remove"], ["fetch"], ["search", "--provider"], ["validate"]):
        result = home.run(*words, address.format(SECRET), "--offline")
        assert result.stderr
        assert SECRET not in result.stdout + result.stderr


def test_a_reference_with_a_password_and_only_a_host_is_not_repeated(home):
    for words in (["fetch"], ["add"], ["show"], ["search", "--provider"], ["provider", "add", "team"]):
        result = home.run(*words, f"me:{SECRET}@example.com", "--offline")
        assert result.stderr
        assert SECRET not in result.stdout + result.stderr, words


def test_the_api_does_not_repeat_a_password_in_a_reference(home):
    address = f"me:{SECRET}@example.com/team/skills.git"
    library = Library()
    calls = [library.fetch, library.show, library.add_provider, Project(library=library).add]
    for call in calls:
        with pytest.raises(SkillError) as caught:
            call(address)
        assert SECRET not in repr(caught.value.faults), call


def test_a_summary_of_warnings_does_not_repeat_a_password(home, capsys):
    run = Invocation()
    for number in range(4):
        address = f"https://me:{SECRET}@example.com/{number}"
        run.library.warn(KindedWarning(f"{address} is left out.", MessageKind("skills are left out"), address))
    run.flush_warnings()
    shown = capsys.readouterr().err
    assert "4 skills are left out: https://example.com/0" in shown and SECRET not in shown


def test_a_files_name_a_query_and_a_branch_with_a_dot_are_no_passwords(home):
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf"), "notes@work.md": "Notes."})
    home.ok("add", "./pdf")
    assert home.ok("read", "pdf:notes@work.md").data["text"] == "Notes."
    home.ok("search", "mailto:me@example.com", "--provider", "starter")
    home.fails("SKILL_CACHE_MISS", "fetch", "git.example.com:skills@release.next", "--offline")


@pytest.mark.parametrize("path", ["logo@dark.svg", "icons@2x/a.svg"])
def test_a_skills_file_is_no_password(home, path):
    write_files(home.cwd / "pdf", {"SKILL.md": skill_md("pdf"), path: "<svg/>"})
    home.ok("add", "./pdf")
    for options in ([], ["--project", "."]):
        assert home.ok("read", *options, f"pdf:{path}").data["text"] == "<svg/>"


def test_a_providers_skill_on_a_branch_is_no_password(home, host):
    repo = host.repository()
    repo.commit({"pdf/SKILL.md": skill_md("pdf")})
    repo.branch("j.doe/fix")
    home.ok("provider", "add", "team", repo.url)
    assert home.ok("fetch", "team:pdf@j.doe/fix").data["name"] == "pdf"
    repo.branch("release.next")
    assert home.ok("fetch", "team:pdf@release.next").data["name"] == "pdf"
    home.fails("SKILL_PROVIDER_NOT_FOUND", "fetch", "tem:pdf@v1.2")
