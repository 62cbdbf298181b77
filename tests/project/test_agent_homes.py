"""An agent's own variable moves its global folder."""

import pytest

from tests.project.user import AGENTS

MOVED = [
    ("claude", "CLAUDE_CONFIG_DIR", "skills"),
    ("codebuddy", "CODEBUDDY_CONFIG_DIR", "skills"),
    ("continue", "CONTINUE_GLOBAL_DIR", "skills"),
    ("copilot", "COPILOT_HOME", "skills"),
    ("factory", "FACTORY_HOME_OVERRIDE", ".factory/skills"),
    ("gemini", "GEMINI_CLI_HOME", ".agents/skills"),
    ("hermes", "HERMES_HOME", "skills"),
    ("junie", "JUNIE_HOME", "skills"),
    ("kiro", "KIRO_HOME", "skills"),
    ("qoder", "QODER_CONFIG_DIR", "skills"),
    ("qwen", "QWEN_HOME", "skills"),
    ("vibe", "VIBE_HOME", "skills"),
]


def test_each_variable_moves_its_own_agents_folder_and_no_other(user):
    user.is_global = True
    user.home.env |= {variable: f"~/moved/{agent}" for agent, variable, _ in MOVED} | {"CODEX_HOME": "~/moved/codex"}
    user.add(["starter:skill-author"], agents=["codex", *(agent for agent, _, _ in MOVED)])
    home = user.home.path
    folders = {path.parent.relative_to(home).as_posix() for path in home.glob("moved/**/skill-author")}
    assert folders == {f"moved/{agent}/{below}" for agent, _, below in MOVED}
    assert [path.parent for path in home.glob(".*/skills/skill-author")] == [home / AGENTS]


@pytest.mark.parametrize(
    ("agent", "variable", "usual"), [("qwen", "QWEN_HOME", ".qwen"), ("gemini", "GEMINI_CLI_HOME", ".agents")]
)
def test_an_empty_variable_is_unset_and_another_profile_keeps_its_copies(user, agent, variable, usual):
    user.is_global = True
    user.home.env[variable] = "~/work"
    user.add(["starter:skill-author"], agents=[agent])
    user.home.env[variable] = ""
    user.sync()
    assert (user.home.path / usual / "skills/skill-author/SKILL.md").is_file()
    assert len(list(user.home.path.glob("work/**/skill-author/SKILL.md"))) == 1
