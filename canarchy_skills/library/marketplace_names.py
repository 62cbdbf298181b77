"""Finds the source that a marketplace's name stands for, as in Claude Code's `PLUGIN@MARKETPLACE`.

A marketplace chooses its own name, and anyone may take any. So the answer is only ever a hint for a person to read.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress

from canarchy_skills.disk.files import absolute
from canarchy_skills.library import provider_index
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.plugins.finder import Plugins
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.reference import format_reference, parse

# Claude Code keeps these names for Anthropic's own repositories.
_OFFICIAL = {
    "anthropic-agent-skills": "anthropics/skills",
    "claude-code-plugins": "anthropics/claude-code",
    "claude-community": "anthropics/claude-plugins-community",
    "claude-plugins-official": "anthropics/claude-plugins-official",
}


def source_of(operation: Operation, marketplace: str, plugin: str) -> str | None:
    """Returns the provider or the source that `marketplace` means to this user, if any. No host is contacted."""
    if marketplace.lower() in operation.settings.providers:
        return marketplace.lower()
    return _OFFICIAL.get(marketplace) or _in_claude_code(marketplace) or _provider_with(operation, marketplace, plugin)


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


def _provider_with(operation: Operation, marketplace: str, plugin: str) -> str | None:
    """Returns an active provider that lists the plugin in a marketplace of this name."""
    with operation.as_last_seen() as offline:
        for provider in provider_index.active_providers(offline.settings):
            with suppress(SkillError):
                index = provider_index.last_refreshed(offline, provider)
                if not any(row.is_plugin for row in index.db.named(plugin)):
                    continue
                tree = offline.shared_tree(index.scope.source, index.snapshot_id)
                entry = Plugins(tree).named(index.scope.folder, plugin).entry
                if entry and entry.marketplace == marketplace:
                    return provider.name
    return None
