"""The fields and codes that scripts rely on, through the installed command."""

import re

import pytest

from tests.library.samples import skills
from tests.support import Executable, Link, canarchy_manifest, digest, read_files, skill_md

TRIAGE = {
    "skills/triage/triage.skill.yaml": canarchy_manifest(
        "triage",
        "skills/triage",
        skill={"domains": ["j1939"], "capabilities": ["compare"]},
        provenance={"version": "1.10"},
        required_tools=["decode"],
    ),
    "skills/triage/SKILL.md": "# Triage\n",
    "skills/triage/run.sh": Executable("echo\n"),
}
METADATA = {
    "summary": "Does one thing.",
    "description": "Does one thing well.",
    "tags": ["example"],
    "domains": ["j1939"],
    "capabilities": ["compare"],
    "provider_kind": "repository",
    "source_ref": "github:example/skills",
    "revision": "4f2a9c1",
    "version": "1.10",
    "manifest_path": "skills/triage/triage.skill.yaml",
    "entry_path": "skills/triage/SKILL.md",
    "entry_format": "markdown",
    "compatibility": {"canarchy": ">=0.5.0"},
    "required_tools": ["decode"],
}


def test_each_command_gives_its_documented_fields(home, host, repo, cache):
    commit = repo.commit(TRIAGE)
    home.instead_of("https://github.com/", f"{host.url}/")
    source, sha256 = "github:team/skills", repo.digest("skills/triage")
    pin, path = f"{source}#skills/triage@{commit}", cache / "skills" / sha256
    about = {"provider": "team", "name": "triage", "publisher": "example-labs", "version": "1.10"}
    about |= {"revision": commit, "pin": pin}

    row = {"name": "team", "registered": True, "active": True, "kind": "git", "source_ref": source}
    row |= {"rev": None, "revision": commit, "skill_count": 1, "is_refused": False}
    assert home.ok("provider", "add", "team", "team/skills").data == row
    assert home.ok("provider", "list").data["providers"][-1] == row

    size = {"files": len(TRIAGE), "instruction_bytes": len(TRIAGE["skills/triage/SKILL.md"])}
    choice = {"license": None, "size": size, "matched": {"name": ["triage"]}, "copy_of": None}
    choice |= {"kind": "skill", "plugin": None}
    results = [{**about, "source_ref": "team:triage", "metadata": METADATA, **choice}]
    found = home.ok("search", "triage", "--provider", "team")
    assert found.data == {"query": "triage", "count": 1, "limit": 20, "results": results}

    fetched = {**about, "ref": "team:triage", "format": "canarchy", "source_ref": source, "sha256": sha256}
    fetched |= {"path": str(path), "is_cached": False, "copied_to": None}
    fetched |= {"local_manifest_path": str(path / "triage.skill.yaml"), "local_entry_path": str(path / "SKILL.md")}
    envelope = home.ok("fetch", "team:triage")
    assert (envelope.command, envelope.data) == ("skills fetch", fetched)

    shown = home.ok("show", "team:triage").data
    files = [(file["path"], file["size"], file["executable"]) for file in shown.pop("files")]
    assert files[:2] == [("SKILL.md", 9, False), ("run.sh", 5, True)]
    details = {"metadata": METADATA, "instructions": "# Triage\n", "license": None, "signatures": []}
    assert shown == {**fetched, "is_cached": True, **details}

    listing = home.ok("cache", "list").data
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", listing["entries"][0].pop("generated_at"))
    entry = {"provider": "team", "repo": "team/skills", "commit": commit, "skill_count": 1}
    skill = {"name": "triage", "source_ref": source, "revision": commit, "sha256": sha256, "pin": pin}
    assert listing["count"] == 1
    assert listing["entries"] == [{**entry, "cache_dir": str(cache / "indexes")}]
    assert listing["skills"] == [{**skill, "path": str(path)}]

    commit = repo.commit(skills("pdf"))
    one = {"provider": "team", "commit": commit, "skill_count": 2, "added": ["pdf"], "changed": [], "removed": []}
    one |= {"skipped": [], "broken": []}
    assert home.ok("cache", "refresh").data == {"provider": "team", "skill_count": 2, "providers": [one]}
    assert home.ok("provider", "remove", "team").data["active"] is False
    assert home.ok("cache", "dir").data == {"path": str(cache.parent)}


def manifest(name, **overrides):
    return {
        f"{name}/{name}.skill.yaml": canarchy_manifest(name, name, **overrides),
        f"{name}/SKILL.md": "# Steps\n",
    }


BAD = {
    **manifest("no-tags", skill={"tags": None}),
    **manifest("future", schema_version="canarchy.skill.v2"),
    **manifest("html", entry={"format": "html"}),
}


def test_each_failure_has_its_code_and_a_hint(home, host, new_host, repo, refusing_url):
    twins = {"a/twin/SKILL.md": skill_md("twin", "One."), "b/twin/SKILL.md": skill_md("twin", "Two.")}
    repo.commit({**BAD, **twins, **skills("pdf", "odd"), "skills/odd/a\\b": ""})
    (home.cwd / "file").touch()
    (home.cwd / "small.toml").write_text("[limits]\nskill_bytes = 1\n")
    (home.cwd / "bad.toml").write_text("[limits\n")
    private = new_host(password="secret").repository().url
    cases = [
        ("INVALID_ARGUMENTS", [f"{repo.url}#pdf", "--sha256", "abc"], None, "64 hex"),
        ("SKILL_MANIFEST_INVALID", [f"{repo.url}#no-tags"], None, "tags"),
        ("SKILL_SCHEMA_UNSUPPORTED", [f"{repo.url}#future"], None, "schema_version"),
        ("SKILL_ENTRY_UNSUPPORTED", [f"{repo.url}#html"], None, "entry"),
        ("SKILL_PROVIDER_NOT_FOUND", ["antropic:pdf"], None, "Did you mean anthropic?"),
        ("SKILL_NOT_FOUND", [f"{repo.url}#pfdf"], None, "Did you mean pdf?"),
        ("SKILL_REVISION_NOT_FOUND", [f"{repo.url}#pdf@mains"], None, f"Did you mean {repo.url}#pdf@main?"),
        ("SKILL_AMBIGUOUS", [f"{repo.url}#twin"], None, f"{repo.url}#b/twin"),
        ("SKILL_CACHE_MISS", [f"{host.url}/other.git", "--offline"], None, "CANARCHY_SKILLS_OFFLINE"),
        ("SKILL_FETCH_FAILED", [f"{refusing_url}/a.git"], None, "address"),
        ("SKILL_AUTH_FAILED", [private], None, "private"),
        ("SKILL_INTEGRITY_MISMATCH", [f"{repo.url}#pdf", "--sha256", "0" * 64], None, "Confirm the hash"),
        ("SKILL_UNSAFE", [f"{repo.url}#odd"], None, "backslash"),
        ("SKILL_LIMIT_EXCEEDED", [f"{repo.url}#skills/pdf"], "small.toml", "skill_bytes"),
        ("SKILL_CONFIG_INVALID", ["pdf"], "bad.toml", "line"),
        ("SKILL_CONFLICT", [f"{repo.url}#pdf", "--to", "."], None, "empty folder"),
        ("SKILL_IO_FAILED", [f"{repo.url}#pdf", "--to", "file/pdf"], None, "write"),
    ]
    for code, arguments, config, hint in cases:
        failed = home.fails(code, "fetch", *arguments, env={"CANARCHY_SKILLS_CONFIG": config or ""})
        assert hint in failed.error["hint"], failed.error


def test_bad_manifests_are_each_reported_and_spoil_no_neighbour(home, repo):
    copies = {"copy/pdf/SKILL.md": skill_md("pdf"), "tests/pdf/SKILL.md": skill_md("pdf")}
    repo.commit({**BAD, **TRIAGE, **skills("pdf"), **copies, "plain/SKILL.md": "Text.", "lost/SKILL.md": Link("no")})

    warnings = home.ok("provider", "add", "team", repo.url).warnings
    assert sum(warning.startswith("Not indexed: ") for warning in warnings) == 5
    assert [one["name"] for one in home.ok("search", "--provider", "team").data["results"]] == ["pdf", "triage"]
    refresh = home.fails("SKILL_SCHEMA_UNSUPPORTED", "cache", "refresh")
    assert [(error["code"], error["detail"]["path"], error["detail"]["field"]) for error in refresh.errors] == [
        ("SKILL_SCHEMA_UNSUPPORTED", "future/future.skill.yaml", "schema_version"),
        ("SKILL_ENTRY_UNSUPPORTED", "html/html.skill.yaml", "entry.format"),
        ("SKILL_MANIFEST_INVALID", "no-tags/no-tags.skill.yaml", "skill.tags"),
    ]
    assert [warning.split()[3] for warning in refresh.warnings] == ["lost/SKILL.md:1:", "plain/SKILL.md:1:"]
    [team] = refresh.data["providers"]
    assert [(one["path"], one.get("copy_of")) for one in team["skipped"]] == [
        ("tests/pdf/SKILL.md", None),
        ("copy/pdf/SKILL.md", "skills/pdf"),
    ]
    assert "Not listed: 1 identical copy, 1 skipped." in home.run("cache", "refresh").stdout
    home.fails("SKILL_MANIFEST_INVALID", "fetch", "team:plain")
    assert home.ok("fetch", "team:triage").data["sha256"] == repo.digest("skills/triage")


@pytest.mark.parametrize("field", ["path", "is_cached"])
def test_print_gives_one_field_and_nothing_else(home, library, field):
    path = library.fetch("starter:skill-author").path
    result = home.run("fetch", "starter:skill-author", "--print", field)
    assert (result.stdout, result.stderr) == ({"path": f"{path}\n", "is_cached": "true\n"}[field], "")


def test_text_output_has_the_pin_the_digest_and_the_path_and_no_live_escape(home, repo):
    files = {"SKILL.md": skill_md("red", body="\x1b[31mRed\n")}
    commit = repo.commit(files)
    out = home.run("show", repo.url).stdout
    fields = dict(line.split() for line in out.splitlines() if len(line.split()) == 2)
    assert (fields["pin"], fields["sha256"]) == (f"{repo.url}#.@{commit}", digest(files))
    assert digest(read_files(fields["path"])) == digest(files)
    assert "\\x1b[31mRed" in out


@pytest.mark.parametrize("arguments", [["fetch", "PIN"], ["fetch", "team:pdf"], ["search", "pdf", "--provider=team"]])
def test_a_cached_answer_imports_nothing_heavy(home, library, repo, arguments):
    repo.commit(skills("pdf"))
    library.add_provider("team", repo.url)
    pin = library.fetch("team:pdf").pin
    result = home.run(*(pin if word == "PIN" else word for word in arguments), env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert result.status == 0
    assert imported & {"click", "dulwich", "httpx", "yaml", "filelock", "tomlkit"} == {"click"}
