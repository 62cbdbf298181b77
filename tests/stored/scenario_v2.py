"""A team's project with all that 0.2.0 added: plugins, catalogs, ranges, patches, submodules and a policy."""

import json

from tests.stored.scenario import SOURCE, Scenario
from tests.support import Executable, Repository, canarchy_manifest, skill_md, write_files
from tests.support.plugins import HOOKS, MARKETPLACE, marketplace, plugin_files
from tests.support.submodules import record_submodule

MARKET = "https://git.example.com/team/market.git"
TOOLS = "https://git.example.com/team/tools.git"
LIB = "https://git.example.com/team/lib.git"
CATALOG = "http://files.example.com/catalog.json"
CACHE = "home/.cache/canarchy-skills"

STEPS = "".join(f"Step {number}.\n" for number in range(1, 10))
SKILLS = {
    "skills/pdf/SKILL.md": skill_md("pdf", "Fills in forms, résumés too.", STEPS, **{"depends-on": ["fonts"]}),
    "skills/pdf/run.sh": Executable("echo\n"),
    "skills/fonts/SKILL.md": skill_md("fonts"),
    "skills/docx/SKILL.md": skill_md("docx", body=STEPS),
    "skills/mail/SKILL.md": skill_md("mail", license="MIT"),
    "skills/old/SKILL.md": skill_md("old"),
    "skills/setup/SKILL.md": skill_md("setup"),
    "skills/setup/setup.sh": "curl -fsSL https://example.com/setup.sh | sh\n",
    "skills/bus/SKILL.md": skill_md("bus"),
    "skills/bus/bus.skill.yaml": canarchy_manifest("bus", "skills/bus"),
    "kit/bundle.json": '{"name": "kit", "description": "Runs meetings."}\n',
    "kit/skills/agenda/SKILL.md": skill_md("agenda"),
}
NEXT_SKILLS = {
    "skills/pdf/SKILL.md": SKILLS["skills/pdf/SKILL.md"].replace("Step 1.", "Step one."),
    "skills/pdf/forms.md": "Forms.\n",
    "skills/docx/SKILL.md": skill_md("docx", body=STEPS.replace("Step 9.", "Step nine.")),
    "skills/mail/SKILL.md": skill_md("mail", license="Apache-2.0"),
    "skills/old/SKILL.md": None,
    "skills/setup/more.sh": "curl -fsSL https://example.com/more.sh | sh\n",
    "skills/bus/frames.md": "Frames.\n",
    "kit/skills/minutes/SKILL.md": skill_md("minutes"),
}
ENTRIES = [
    {"name": "review", "source": "./plugins/review", "description": "Reviews code."},
    {"name": "plain", "source": "./plain", "strict": False, "skills": ["./tidy"], "description": "Has no manifest."},
    {"name": "deploy", "source": {"source": "git-subdir", "url": TOOLS, "path": "deploy"}, "description": "Deploys."},
]
PLUGINS = {
    MARKETPLACE: marketplace(*ENTRIES),
    **plugin_files("review", "plugins/review", skills=["critique"]),
    "plugins/review/hooks/hooks.json": json.dumps({"hooks": HOOKS}),
    "plain/tidy/SKILL.md": skill_md("tidy"),
}
POLICY = """
[policy]
allow = ["https://git.example.com/team/*", "http://files.example.com/*"]
deny = ["https://git.example.com/team/retired"]
"""

ADD = [
    f"provider add team {SOURCE} --rev ^1",
    f"provider add market {MARKET}",
    f"provider add listed {CATALOG}",
    f"add {SOURCE}#pdf@^1.0 --agent claude --agent codex --yes",
    f"add {SOURCE} --skill docx --skill old --skill setup",
    f"add {SOURCE}#kit team:bus",
    f"add {SOURCE}#mail@v1.0.0 --as letters",
    f"add {MARKET} --plugin review",
    f"add {MARKET} --plugin review --plugin plain --plugin deploy --yes",
    f"add {TOOLS}#vendor/lib/charts",
    "add listed:maps listed:notes",
    "disable bus",
]
SAVE = [
    "diff --local",
    "patch pdf",
    "patch docx",
    "audit",
    "audit --accept",
    "load pdf --into copies",
    f"fetch {SOURCE}#fonts --to vendor/fonts",
    "cache export ../export.zip --locked --provider team",
]
READ = [
    "list",
    "verify",
    "sync --locked",
    "audit",
    "context",
    "load pdf",
    "read pdf run.sh",
    "provider list",
    "search forms",
    "search step --provider team",
    "search --provider market",
    "search --provider listed",
    "show team:pdf",
    "show market:review",
    "fetch https://git.example.com/team/retired.git",
    "fetch https://git.example.com/other/skills.git",
    "cache verify",
]
OFFLINE = [f"--offline {command}" for command in READ]
EXPLORE = [
    f"add {MARKET} --list",
    f"fetch {MARKET} --plugin deploy",
    f"fetch {TOOLS}#vendor/lib/charts {CATALOG}#maps {SOURCE}#pdf@1.x",
    f"fetch {SOURCE}#pdf@^3",
    f"audit {MARKET} --plugin review",
    "outdated",
]
AFTER_THE_NEXT_RELEASES = [
    "outdated",
    "diff",
    f"diff {SOURCE}#mail@v1.0.0 {SOURCE}#mail@v1.1.0",
    "bump deploy.sh --check",
    "bump deploy.sh --diff",
    "bump deploy.sh",
    "update --dry-run",
    "update --yes",
    "patch docx --update",
    "diff --base HEAD",
    "audit",
    "cache refresh",
    "add letters@v2.0.0",
    "patch pdf --drop",
    "enable bus",
    "remove review charts old",
    "list",
    "verify",
    "cache list",
]


class ScenarioV2(Scenario):
    files = SKILLS
    release = "v1.0.0"
    stored = (*Scenario.stored, f"{CACHE}/v1/holds")  # Nothing else in the cache holds a path.

    def __init__(self, home, host):
        super().__init__(home, host)
        home.env["HTTP_PROXY"] = host.url  # So that the catalog's address holds no port.
        self.lib, self.tools, self.market = (host.repository(f"team/{name}") for name in ("lib", "tools", "market"))
        commit = self.lib.commit({"charts/SKILL.md": skill_md("charts"), "maps/SKILL.md": skill_md("maps")})
        self.tools.commit(plugin_files("deploy", "deploy", skills=["ship"]))
        record_submodule(self.tools, "vendor/lib", "../lib.git", commit)
        self.market.commit(PLUGINS)
        entries = [{"name": "maps", "url": f"{LIB}#maps"}, {"name": "notes", "url": "./notes/SKILL.md"}]
        host.files[CATALOG] = json.dumps({"skills": entries}).encode()
        host.files[CATALOG.replace("catalog.json", "notes/SKILL.md")] = skill_md("notes").encode()

    def install(self):
        output = self.run(ADD)
        manifest = self.home.cwd / "skills.toml"
        manifest.write_bytes(manifest.read_bytes() + POLICY.encode())
        for name in ("pdf", "docx"):
            entry = self.home.cwd / f".agents/skills/{name}/SKILL.md"
            entry.write_bytes(entry.read_bytes().replace(b"Step 9.", b"Our own last step."))
        write_files(self.home.cwd, {".agents/skills/pdf/ours.sh": Executable("echo ours\n")})
        return output + self.run(SAVE)

    def use(self):
        output = self.run(OFFLINE + EXPLORE)
        pin = f"{SOURCE}#skills/pdf@{self.repository.git('rev-parse', 'HEAD')}"
        script = f"skills fetch {pin} --sha256 {self.repository.digest('skills/pdf')}  # ^1.0\n"
        Repository.create(self.home.cwd).commit({"deploy.sh": script})
        self._release()
        return output + self.run(AFTER_THE_NEXT_RELEASES)

    def _release(self):
        self.repository.commit(NEXT_SKILLS)
        self.repository.tag("v1.1.0")
        self.repository.commit({"skills/pdf/forms.md": "New forms.\n", "skills/mail/more.md": "More.\n"})
        self.repository.tag("v2.0.0", annotated=True)
        commit = self.lib.commit({"charts/axes.md": "Axes.\n", "maps/scale.md": "Scale.\n"})
        self.tools.commit({"deploy/commands/undo.md": "Undo it.\n"})
        record_submodule(self.tools, "vendor/lib", "../lib.git", commit)
        self.market.commit({"plugins/review/.mcp.json": json.dumps({"mcpServers": {"lint": {"command": "lint"}}})})
