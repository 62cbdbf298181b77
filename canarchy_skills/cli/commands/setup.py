"""The commands that set up a machine: `provider` and `completion`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from canarchy_skills.cli.command import Group, command
from canarchy_skills.cli.invocation import Invocation
from canarchy_skills.cli.options import complete_provider
from canarchy_skills.cli.terminal import Styled, bold, dim
from canarchy_skills.model.wording import counted
from canarchy_skills.references.reference import format_reference

if TYPE_CHECKING:
    from canarchy_skills.library.provider import ProviderInfo

# Bash cuts words at `:`, which click's own script does not allow for, and `team:pdf` has one.
_BASH = r"""_skills_completion() {
    local line=${COMP_LINE:0:COMP_POINT} words kind value
    read -ra words <<< "$line"
    [[ $line == *' ' ]] && words+=('')
    local word=${words[${#words[@]}-1]}
    local cut=${word%"${word##*[:=]}"}
    COMPREPLY=()
    while IFS=, read -r kind value; do
        case $kind in
            plain) COMPREPLY+=("${value#"$cut"}") ;;
            dir) compopt -o dirnames ;;
            file) compopt -o default ;;
        esac
    done < <(COMP_WORDS="${words[*]}" COMP_CWORD=$((${#words[@]} - 1)) _SKILLS_COMPLETE=bash_complete "$1")
}
complete -F _skills_completion skills
"""


@click.group("provider", cls=Group, examples=["skills provider add anthropic", "skills provider add team OWNER/REPO"])
def provider_command() -> None:
    """Name the sources that you search."""


@command("list", "skills provider list", group=provider_command)
def list_providers(run: Invocation) -> object:
    """List the providers. Only active ones are searched."""
    providers = run.library.providers()
    rows = []
    for provider in providers:
        name = Styled(provider.name, "bold" if provider.active else "")
        state = _state(provider)
        count = "" if provider.skill_count is None else f"{provider.skill_count:,}"
        source = format_reference(provider.source_ref, None, provider.rev)
        rows.append((name, state, count, source))
    run.report.table(("name", "state", "skills", "source"), rows)
    return {"providers": providers}


def _state(provider: ProviderInfo) -> Styled:
    if not provider.registered:
        return Styled("invalid", "red")
    if provider.is_refused:
        return Styled("refused by policy", "yellow")
    return Styled("active", "green") if provider.active else dim("inactive")


@command(
    "add",
    "skills provider add anthropics/skills",
    "skills provider add featured",
    "skills provider add team git@git.example.com:team/skills.git --rev stable",
    group=provider_command,
)
@click.argument("name", shell_complete=complete_provider)
@click.argument("source", required=False, type=click.Path(readable=False))
@click.option("--rev", metavar="REV", help="Follow this branch, tag or range, not the default branch.")
def add_provider(run: Invocation, name: str, source: str | None, rev: str | None) -> object:
    """Index a source under a name, or activate a preset.

    A source that is given alone is named after its owner. `featured` keeps the built-in list of publishers in your
    searches, which otherwise ends with your first provider.
    """
    added = run.library.add_provider(name, source, rev=rev)
    count = "" if added.skill_count is None else f"{counted(added.skill_count, 'skill')} from "
    run.report.note("Added ", bold(added.name), f": {count}{added.source_ref}")
    return added


@command("remove", "skills provider remove team", group=provider_command)
@click.argument("name", shell_complete=complete_provider)
def remove_provider(run: Invocation, name: str) -> object:
    """Forget a provider, or switch `featured` off. Pins keep working."""
    removed = run.library.remove_provider(name)
    run.report.note("Removed ", bold(removed.name))
    return removed


@command(
    "completion",
    'eval "$(skills completion bash)"     # in ~/.bashrc',
    'eval "$(skills completion zsh)"      # in ~/.zshrc, after compinit',
    "skills completion fish | source      # in config.fish",
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(run: Invocation, shell: str) -> object:
    """Print the completion script for a shell."""
    script = _BASH if shell == "bash" else _script_by_click(shell)
    run.report.block(script)
    return {"shell": shell, "script": script}


def _script_by_click(shell: str) -> str:
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    return completer(root, {}, "skills", "_SKILLS_COMPLETE").source()
