"""How `scripts/check-agents` judges what an agent lists."""

import runpy
from collections import Counter
from pathlib import Path

import pytest

from tests.support import write_files

SCRIPT = Path(__file__).parents[1] / "scripts/check-agents"


@pytest.mark.parametrize(("agent", "strays"), [("claude", ["other"]), ("codex", ["sweep", "other"])])
def test_only_claude_code_may_list_a_plugins_workflows(tmp_path, agent, strays):
    script = runpy.run_path(str(SCRIPT))
    workflow = "// name: 'other'\nexport const meta = {\n  name: 'sweep',\n}\n"
    write_files(tmp_path, {".claude/skills/kit/workflows/run.js": workflow})
    seen = script["Seen"](["kit:pdf", "kit:sweep", "kit:other"], [])
    problems = script["listing_problems"](agent, seen, Counter(), Counter(["pdf"]), tmp_path)
    assert problems == [f"{name} was not asked for" for name in strays]
