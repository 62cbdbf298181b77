"""Finds the source that a marketplace's name stands for, as in Claude Code's `PLUGIN@MARKETPLACE`.

A marketplace chooses its own name, and anyone may take any. So the answer is only ever a hint for a person to read.
"""

from __future__ import annotations

import json
import os

from canarchy_skills.config import ProviderSetting
from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.disk.files import absolute
from canarchy_skills.library import provider_index
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import PLUGINS
from canarchy_skills.references.reference import format_reference, parse

# Claude Code keeps these names for Anthropic's own repositories.
_OFFICIAL = {
    "anthropic-agent-skills": "anthropics/skills",
    "claude-code-plugins": "anthropics/claude-code",
    "claude-community": "anthropics/claude-plugins-community",
    "claude-plugins-official": "anthropics/claude-plugins-official",
}


def arguments_for(session: Session, plugin: str, marketplace: str) -> list[str] | None:
    """Returns how `add` names this plugin, or None if the marketplace is unknown. No host is contacted."""
    with session.as_last_seen() as offline:
        provider = offline.settings.providers.get(marketplace.lower())
        if provider and _marketplace_with(offline, provider, plugin) is None:
            return [f"{provider.name}:{plugin}"]  # This finds a skill too.
        if provider:
            return [provider.name, "--plugin", plugin]
        source = _OFFICIAL.get(marketplace) or _in_claude_code(marketplace)
        if source:
            return [source, "--plugin", plugin]
        for provider in provider_index.active_providers(offline.settings):
            if _marketplace_with(offline, provider, plugin) == marketplace:
                return [provider.name, "--plugin", plugin]
    return None


def _in_claude_code(marketplace: str) -> str | None:
    """Returns the source from which the user added this marketplace to Claude Code."""
    file = absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "plugins" / "known_marketplaces.json"
    try:
        fields = json.loads(file.read_bytes())[marketplace]["source"]
        address = fields.get("repo") or fields.get("url")
        if address:
            ref = parse(format_reference(address, fields.get("path"), fields.get("ref")))
        else:
            ref = parse(fields["path"])
    except (OSError, SkillError, ValueError, LookupError, TypeError, AttributeError):  # The file is another program's.
        return None
    return ref.text if ref.source and ref.source.kind in ("git", "folder") else None


def _marketplace_with(session: Session, provider: ProviderSetting, plugin: str) -> str | None:
    """Returns the name of the provider's marketplace that lists a plugin, or None if none is known to."""
    try:
        index = provider_index.last_refreshed(session, provider)
        if not index.db.named(plugin, PLUGINS):
            return None
        tree = session.shared_tree(index.scope.source, index.snapshot_id)
        entry = Discovery(tree).plugins.named(index.scope.folder, plugin).entry
    except SkillError:
        return None
    return entry.marketplace if entry else None
