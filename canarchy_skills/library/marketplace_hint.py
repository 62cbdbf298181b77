"""The hint for Claude Code's `PLUGIN@MARKETPLACE`, for which we have a command and no reference."""

import json
import re
from contextlib import suppress

from canarchy_skills.config import ProviderSetting
from canarchy_skills.install.agents import AGENTS
from canarchy_skills.library import named_providers
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import PLUGINS
from canarchy_skills.model.revision import Revision
from canarchy_skills.references.reference import format_reference, parse
from canarchy_skills.references.spellings import is_version

# Claude Code reserves these names for Anthropic's own marketplaces.
_OFFICIAL_MARKETPLACES = {
    "anthropic-agent-skills": "anthropics/skills",
    "claude-code-plugins": "anthropics/claude-code",
    "claude-community": "anthropics/claude-plugins-community",
    "claude-plugins-official": "anthropics/claude-plugins-official",
}


def marketplace_hint(session: Session, text: str) -> str:
    """Returns the hint for a text that may be `PLUGIN@MARKETPLACE`, and "" for any other."""
    match = re.fullmatch(r"(\w[\w.-]*)@([\w./-]+)", text)
    if not match:
        return ""
    plugin, marketplace = match.groups()
    if is_version(marketplace) or Revision.of(marketplace).may_be_commit or marketplace in ("main", "master"):
        return ""
    with session.nested(offline=True, quiet=True) as offline:
        arguments = _add_arguments(offline, plugin, marketplace)
    if arguments:
        return f"For {plugin} from {marketplace}, run {session.command('add', *arguments)}."
    command = session.command("add", "OWNER/REPO", "--plugin", plugin)
    return f"If {marketplace} is a marketplace, name its repository: {command}."


def _add_arguments(session: Session, plugin: str, marketplace: str) -> list[str]:
    """Returns how `add` names a marketplace's plugin, or nothing if the marketplace is unknown.

    Any marketplace may take any name, so the answer is only ever a hint for a person to read.
    """
    if provider := session.settings.providers.get(marketplace.lower()):
        is_plugin = _marketplace_with(session, provider, plugin) is not None
        return [provider.name, "--plugin", plugin] if is_plugin else [f"{provider.name}:{plugin}"]
    providers = named_providers.active_providers(session.settings)
    listing_it = (other.name for other in providers if _marketplace_with(session, other, plugin) == marketplace)
    source = _OFFICIAL_MARKETPLACES.get(marketplace) or _in_claude_code(marketplace) or next(listing_it, None)
    return [source, "--plugin", plugin] if source else []


def _in_claude_code(marketplace: str) -> str | None:
    """Returns the source from which the user added this marketplace to Claude Code."""
    file = AGENTS["claude"].global_folder().parent / "plugins" / "known_marketplaces.json"
    with suppress(OSError, SkillError, ValueError, LookupError, TypeError, AttributeError):  # Another program wrote it.
        fields = json.loads(file.read_bytes())[marketplace]["source"]
        address = fields.get("repo") or fields.get("url")
        ref = parse(format_reference(address, fields.get("path"), fields.get("ref")) if address else fields["path"])
        if ref.source and ref.source.kind in ("git", "folder"):
            return ref.text
    return None


def _marketplace_with(session: Session, provider: ProviderSetting, plugin: str) -> str | None:
    """Returns the name of the provider's marketplace that lists a plugin, or None if none is known to."""
    with suppress(SkillError):
        index = named_providers.last_refreshed(session, provider)
        if index.db.named(plugin, PLUGINS):
            discovery = session.open(index.scope.source).discovery(index.snapshot_id)
            return discovery.named(index.scope.folder, plugin).marketplace
    return None
