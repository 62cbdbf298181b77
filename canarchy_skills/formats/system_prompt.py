"""The parts of a plugin that put text in every prompt, whether or not any of its skills is used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canarchy_skills.formats import agent_skill
from canarchy_skills.formats.contents import lenient_text
from canarchy_skills.formats.fields import FLAGS
from canarchy_skills.formats.plugin_config import component_files, plugin_configs
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.protocols import Read

_FORCED = "force-for-plugin"


class PromptText(NamedTuple):
    """A setting that puts text in every prompt."""

    path: str
    line: int | None
    detail: str


def prompt_texts(paths: Sequence[str], read: Read, limits: Limits) -> Iterator[PromptText]:
    """Yields each agent that a plugin makes the main one, and each output style that it forces."""
    configs = plugin_configs(paths, read)
    for config in configs:
        for agent in config.strings("agent"):
            yield PromptText(config.path, config.line_of("agent"), f"Every prompt has the text of the agent {agent}.")
    for path in sorted(component_files(configs, "outputStyles", "output-styles", paths)):
        style = agent_skill.read(lenient_text(read(path)).encode(), limits)
        forced = style.values.get(_FORCED)
        if forced and FLAGS.get(str(forced).lower(), True):
            yield PromptText(path, style.lines.get(_FORCED), "Every prompt has the text of this output style.")
