"""Shell completion. It never uses the network, and never fails aloud."""

from __future__ import annotations

import os
import re
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, get_completion_class

from canarchy_skills.cli.command import Invocation, Outcome, command
from canarchy_skills.model.errors import SkillError


@command(
    "completion",
    """
    eval "$(skills completion bash)"     # in ~/.bashrc
    eval "$(skills completion zsh)"      # in ~/.zshrc, after compinit
    skills completion fish | source      # in config.fish
    """,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(run: Invocation, shell: str) -> Outcome:
    """Print the completion script for a shell."""
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = _BASH if shell == "bash" else completer(root, {}, "skills", "_SKILLS_COMPLETE").source()
    return Outcome({"shell": shell, "script": script}, lambda terminal: terminal.block(script))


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


def candidates(kind: str, typed: str, run: Invocation) -> list[CompletionItem]:
    if kind == "reference" and typed.startswith((".", "/", "~")):
        return [CompletionItem(typed, type="file")]
    run.options["offline"], run.terminal.is_quiet = True, True
    words = []
    with suppress(SkillError):
        # A shell puts these on the command line unquoted, and a skill's name is a stranger's text.
        words = [
            word for word in _words(kind, typed, run) if word.startswith(typed) and re.fullmatch(r"[\w:./-]+", word)
        ]
    if not words and kind == "reference":
        return [CompletionItem(typed, type="file")]
    # click hands us only what follows `--option=`, and the shell replaces the whole word.
    option = re.search(rf"(--[\w-]+=){re.escape(typed)}$", os.environ.get("COMP_WORDS", "").strip())
    return [CompletionItem(f"{option[1]}{word}" if option else word) for word in words]


def _words(kind: str, typed: str, run: Invocation) -> list[str]:
    if kind == "agent":
        from canarchy_skills.project.workspace import AGENTS

        return list(AGENTS)
    if kind == "installed":
        return [skill.name for skill in run.project.skills()]
    if kind == "provider":
        return list(run.library.settings.providers)
    return run.library.names(typed)
