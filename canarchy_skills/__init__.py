"""Find, check, pin and cache AI-agent skills.

from canarchy_skills import Library

skill = Library().fetch("starter:skill-author")
print(skill.pin, skill.path)
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False  # Each name is imported on first use, so that the command line starts quickly.
if TYPE_CHECKING:
    from canarchy_skills.config import Settings as Settings
    from canarchy_skills.context import Context as Context
    from canarchy_skills.context import Loaded as Loaded
    from canarchy_skills.library import Library as Library
    from canarchy_skills.library.fetched import Fetched as Fetched
    from canarchy_skills.library.provider import ProviderInfo as ProviderInfo
    from canarchy_skills.library.refresh import Refresh as Refresh
    from canarchy_skills.library.results import SearchResult as SearchResult
    from canarchy_skills.library.search import Search as Search
    from canarchy_skills.library.show import Shown as Shown
    from canarchy_skills.model.errors import Code as Code
    from canarchy_skills.model.errors import Fault as Fault
    from canarchy_skills.model.errors import PartialFailure as PartialFailure
    from canarchy_skills.model.errors import SkillError as SkillError
    from canarchy_skills.project import Project as Project
    from canarchy_skills.project.commands.audit import Audit as Audit
    from canarchy_skills.project.commands.bump import Bumped as Bumped
    from canarchy_skills.project.commands.bump import bump_pins as bump_pins
    from canarchy_skills.project.commands.listing import Installed as Installed
    from canarchy_skills.project.install.changes import Changes as Changes
    from canarchy_skills.project.install.changes import Options as Options

__version__ = "0.3.0"

_EXPORTS = {
    "canarchy_skills.config": ["Settings"],
    "canarchy_skills.context": ["Context", "Loaded"],
    "canarchy_skills.library": ["Library"],
    "canarchy_skills.library.fetched": ["Fetched"],
    "canarchy_skills.library.provider": ["ProviderInfo"],
    "canarchy_skills.library.refresh": ["Refresh"],
    "canarchy_skills.library.results": ["SearchResult"],
    "canarchy_skills.library.search": ["Search"],
    "canarchy_skills.library.show": ["Shown"],
    "canarchy_skills.model.errors": ["Code", "Fault", "PartialFailure", "SkillError"],
    "canarchy_skills.project": ["Project"],
    "canarchy_skills.project.commands.audit": ["Audit"],
    "canarchy_skills.project.commands.bump": ["Bumped", "bump_pins"],
    "canarchy_skills.project.commands.listing": ["Installed"],
    "canarchy_skills.project.install.changes": ["Changes", "Options"],
}
__all__ = sorted(name for names in _EXPORTS.values() for name in names)


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
