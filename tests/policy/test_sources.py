"""Which sources a policy refuses, however they are spelled or reached."""

import json
import os
from datetime import timedelta

import pytest

from canarchy_skills import Context, Library, Project
from tests.support import Link, Response, refused, skill_md, write_files
from tests.support.submodules import record_submodule

DENIED = "SKILL_POLICY_DENIED"
NOT_CACHED = "SKILL_CACHE_MISS"  # What an allowed source gives offline.
INVALID = "SKILL_CONFIG_INVALID"

SPELLINGS = [
    "acme/old",
    "github:ACME/Old.git",
    "https://user:secret@www.github.com/acme/old/",
    "https://github.com./acme/old",
    "https://github.com:443/acme/old",
    "https://github.com/acme/old/tree/main/skills/pdf",
    "git@github.com:acme/old.git",
    "git@GitHub.com:/acme/old",
    "ssh://git@ssh.github.com:443/acme/old.git",
    "ssh://git@github.com/%61cme/old",
    "https://github.com/acme/old/archive/refs/heads/main.zip",
    "https://codeload.github.com/acme/old/zip/main.zip",
    "archive+https://raw.githubusercontent.com/acme/old/main/SKILL.md",
    "https://api.github.com/repos/acme/old/tarball",
]
DOUBTFUL_SPELLINGS = [
    "http://github.com/acme/old",
    "git://github.com/acme/old",
    "https://github.com:8443/acme/old",
    "ssh://git@github.com/other/../acme/old",
    "ssh://git@github.com/acme/old/../../other/new",
    "git@github.com:other/%2e%2e/acme/old",
    "archive+https://api.github.com/repos/../repos/acme/old/tarball",
]
OTHERS = [
    "acme-evil/old",
    "evil/acme",
    "https://github.com.evil.test/acme/old",
    "https://github.com@evil.test/acme/old",
]


@pytest.mark.parametrize(
    "pattern", ["github:acme/*", "acme/old", "https://GitHub.com/acme/o*.git", "git@github.com:acme"]
)
def test_no_spelling_gets_around_a_rule(set_policy, offline, pattern):
    set_policy(f'deny = ["{pattern}"]')
    for ref in SPELLINGS + DOUBTFUL_SPELLINGS:
        refused(DENIED, offline().fetch, ref)
    for ref in OTHERS:
        refused(NOT_CACHED, offline().fetch, ref)

    set_policy(f'allow = ["{pattern}"]')
    for ref in SPELLINGS:
        refused(NOT_CACHED, offline().fetch, ref)
    for ref in OTHERS + DOUBTFUL_SPELLINGS:
        refused(DENIED, offline().fetch, ref)


@pytest.mark.parametrize(
    ("pattern", "ref"),
    [
        ("github:acme/old/*", "acme/old"),
        ("http://127.0.0.1:*/acme/*", "http://127.0.0.1:8080/acme/old.git"),
        ("https://git.example.test:*", "ssh://git@git.example.test:2222/acme/old.git"),
        ("https://*", "https://git.example.test:8443/acme/old.git"),
        ("http://127.0.0.1:8080/*", "http://127.1:8080/acme/old.git"),
        ("https://dev.azure.com/acme/tools/*", "git@ssh.dev.azure.com:v3/acme/tools/old"),
    ],
)
def test_a_pattern_means_what_it_looks_like(set_policy, offline, pattern, ref):
    set_policy(f'deny = ["{pattern}"]')
    refused(DENIED, offline().fetch, ref)
    set_policy(f'allow = ["{pattern}"]')
    refused(NOT_CACHED, offline().fetch, ref)


def test_one_pattern_denies_every_local_source(set_policy, repo):
    set_policy('deny = ["file://*"]')
    refused(DENIED, Library().fetch, f"{repo.path}#pdf")
    assert Library().fetch(f"{repo.url}#pdf").name == "pdf"


def test_a_refusal_names_its_rule_and_file_and_contacts_nobody(set_policy, host, repo):
    path = set_policy(f'deny = ["{host.url}/team/*"]')
    error = refused(DENIED, Library().fetch, f"{repo.url}#pdf")
    assert f'deny "{host.url}/team/*" in {path}' in error.message
    assert not host.requests


def test_an_empty_allow_leaves_the_starter_skills_and_the_projects_own(set_policy, home, repo):
    set_policy("allow = []")
    write_files(home.cwd, {"own/SKILL.md": skill_md("own"), "linked": Link(str(repo.path / "skills/pdf"))})
    assert Project().add(["starter:can-triage", "./own"]).count == 2
    for ref in (f"{repo.url}#pdf", f"{repo.path}#pdf", "./linked"):
        refused(DENIED, Library().fetch, ref)


def test_a_denied_folder_is_denied_through_links_addresses_and_its_parent(set_policy, home):
    write_files(home.path, {"shared/bad/SKILL.md": skill_md("bad"), "shared/good/SKILL.md": skill_md("good")})
    write_files(home.path, {"alias": Link("shared/bad"), "shared/door": Link("bad")})
    set_policy('deny = ["./shared/bad"]')
    shared = home.path / "shared"
    for ref in ("~/alias", "~/shared/good/../bad", "~/shared#bad", "~/shared#door", (shared / "bad").as_uri()):
        refused(DENIED, Library().fetch, ref)
    assert Library().fetch("~/shared#good").name == "good"


def test_a_mirror_or_a_redirect_does_not_lead_to_a_denied_source(set_policy, home, host, new_host, repo):
    front = new_host()
    front.intercept = lambda request, answer: Response(302, headers={"Location": host.url + request.path})
    home.instead_of("https://git.example.test/", f"{host.url}/")
    set_policy(f'deny = ["{repo.url}"]')
    for base in (front.url, "https://git.example.test"):
        assert "leads to" in refused(DENIED, Library().fetch, f"{base}/team/skills.git#pdf").message
    assert not host.requests

    set_policy('allow = ["https://git.example.test/*"]')
    assert Library().fetch("https://git.example.test/team/skills.git#pdf").name == "pdf"


def test_every_policy_applies_so_a_project_cannot_loosen_its_machines(home, repo):
    config = home.path / ".config/canarchy-skills/config.toml"
    write_files(config.parent, {config.name: f'[policy]\ndeny = ["{repo.url}"]\n'})
    write_files(home.cwd, {"skills.toml": '[policy]\nallow = ["*"]\n'})
    assert refused(DENIED, Library().fetch, f"{repo.url}#pdf").detail["path"] == str(config)


def test_a_projects_policy_holds_in_it_and_nowhere_else(home, repo, monkeypatch):
    ref = f"{repo.url}#pdf"
    write_files(home.cwd, {"strict/skills.toml": "[policy]\nallow = []\n", "strict/src/a": "", "open/a": ""})
    library = Library()
    library.fetch(ref)
    with library.session():
        refused(DENIED, Project("strict", library=library).add, [ref])
    monkeypatch.chdir("strict/src")
    refused(DENIED, library.fetch, ref)
    assert Project(home.cwd / "open", library=library).add([ref]).count == 1
    assert Project(is_global=True, library=library).add([ref]).count == 1


def test_search_leaves_out_denied_providers_and_entries(set_policy, host, repo):
    good = host.repository("good/skills")
    good.commit({"docx/SKILL.md": skill_md("docx")})
    entries = [{"name": "a-pdf", "url": f"{repo.url}#pdf"}, {"name": "docx", "url": f"{good.url}#docx"}]
    host.files["/catalog.json"] = json.dumps({"skills": entries}).encode()
    Library().add_provider("team", repo.url)
    Library().add_provider("list", f"{host.url}/catalog.json")
    set_policy(f'deny = ["{repo.url}"]')

    found = Library().search()
    assert not found.faults
    assert [result.name for result in found.results if result.provider != "starter"] == ["docx"]
    assert [result.name for result in Library().search(provider="list", limit=1).results] == ["docx"]
    assert Library().fetch("docx").name == "docx"
    for ref in ("pdf", "team:pdf", "list:a-pdf"):
        refused(DENIED, Library().fetch, ref)
    assert not Library().refresh().faults


@pytest.mark.parametrize(
    "rules",
    [
        "alow = []",
        'allow = "github:acme/*"',
        "allow = [",
        'deny = ["anthropic"]',
        'deny = ["anthropic:*"]',
        'deny = ["github:acme/skills:pdf"]',
        'deny = ["https://example.test/skills#pdf"]',
        'deny = ["github:acme/skills@v1"]',
        'deny = [""]',
        '[policy.signed]\nsource = "*"',
        '[[policy.signed]]\nsource = "*"',
        '[[policy.signed]]\nsource = "github:acme/*"\ncertificate = "missing.pem"',
    ],
)
def test_a_policy_with_a_mistake_opens_no_door(set_policy, repo, rules):
    pin = Library().fetch(f"{repo.url}#pdf").pin
    path = set_policy(rules)
    assert str(path) in refused(INVALID, Library().fetch, pin).message


@pytest.mark.parametrize("content", [None, "", 'deny = ["*"]\n[policy]\n'])
def test_the_variable_must_name_a_file_with_the_table(set_policy, content):
    path = set_policy("")
    path.unlink()
    if content is not None:
        path.write_text(content)
    refused(INVALID, Library().fetch, "starter:can-triage")


@pytest.mark.parametrize("keys", ["../home/keys", "link", "pipe", "."])
def test_a_clones_policy_reads_only_its_own_regular_files(home, keys):
    rule = f'[[policy.signed]]\nsource = "*"\nallowed_signers = "{keys}"\n'
    write_files(home.path, {"keys": ""})
    write_files(home.cwd, {"skills.toml": rule, "link": Link("../home/keys")})
    os.mkfifo(home.cwd / "pipe")
    assert refused(INVALID, Library().fetch, "starter:can-triage").detail["line"] == 3


def test_pruning_under_a_policy_spares_what_a_lock_needs(set_policy, home, repo, offline):
    Project().add([f"{repo.url}#pdf"])
    set_policy("allow = []")
    Library().prune_cache(timedelta(0))
    set_policy("")
    assert offline().export_cache(home.path / "export.zip").skills


def test_a_remote_plugin_is_judged_by_its_own_source_too(set_policy, home, host, repo):
    entry = {"name": "kit", "source": {"source": "url", "url": repo.url, "sha": repo.git("rev-parse", "HEAD")}}
    market = host.repository("good/market")
    market.commit({".claude-plugin/marketplace.json": json.dumps({"name": "market", "plugins": [entry]})})
    pin = Library().fetch(market.url, plugin="kit").pin
    assert Library().search(provider=market.url).results

    set_policy(f'allow = ["{market.url}"]')
    assert repo.url in refused(DENIED, Library().fetch, pin).message
    assert not Library().search(provider=market.url).results
    (home.path / "signers").touch()
    set_policy(f'[[policy.signed]]\nsource = "{repo.url}"\nallowed_signers = "signers"')
    assert "SSH signature" in refused(DENIED, Library().fetch, pin).message


def test_a_submodule_escapes_neither_its_own_rules_nor_its_superprojects(set_policy, home, host, repo):
    outer = host.repository("good/outer")
    record_submodule(outer, "inner", repo.url, repo.git("rev-parse", "HEAD"))
    ref = f"{outer.url}#inner/skills/pdf"
    assert Library().fetch(ref).name == "pdf"

    set_policy(f'allow = ["{outer.url}"]')
    assert repo.url in refused(DENIED, Library().fetch, ref).message
    (home.path / "signers").touch()
    set_policy(f'[[policy.signed]]\nsource = "{outer.url}"\nallowed_signers = "signers"')
    assert "SSH signature" in refused(DENIED, Library().fetch, ref).message


def test_a_nested_submodule_meets_the_rules_of_the_repository_in_the_middle(set_policy, home, host, repo):
    middle = host.repository("good/middle")
    outer = host.repository("good/outer")
    commit = record_submodule(middle, "inner", repo.url, repo.git("rev-parse", "HEAD"))
    record_submodule(outer, "middle", middle.url, commit)
    ref = f"{outer.url}#middle/inner/skills/pdf"
    assert Library().fetch(ref).name == "pdf"
    (home.path / "signers").touch()
    set_policy(f'[[policy.signed]]\nsource = "{middle.url}"\nallowed_signers = "signers"')
    assert "SSH signature" in refused(DENIED, Library().fetch, ref).message


def test_a_denied_submodule_is_not_offered_with_an_empty_cache(set_policy, host, repo):
    outer = host.repository("good/outer")
    record_submodule(outer, "inner", repo.url, repo.git("rev-parse", "HEAD"))
    Project().add([f"{outer.url}#inner/skills/pdf"])
    Library().prune_cache(everything=True)
    set_policy(f'deny = ["{repo.url}"]')
    assert not Context().index().items


def test_a_link_to_a_large_file_does_not_lead_to_a_denied_host(set_policy, host, new_host, repo):
    storage = new_host()
    oid = "0" * 64
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 3\n"
    repo.commit({".gitattributes": "*.bin filter=lfs\n", "skills/pdf/large.bin": pointer})
    answer = {"objects": [{"oid": oid, "size": 3, "actions": {"download": {"href": f"{storage.url}/large"}}}]}
    host.files["/team/skills.git/info/lfs/objects/batch"] = json.dumps(answer).encode()
    set_policy(f'deny = ["{storage.url}"]')
    refused(DENIED, Library().fetch, f"{repo.url}#pdf")
    assert not storage.requests


def test_an_export_of_the_whole_cache_leaves_out_what_is_refused(set_policy, home, host, repo, warnings):
    denied = Library().fetch(f"{repo.url}#pdf").pin
    allowed = Library().fetch("starter:can-triage").pin
    set_policy("allow = []")
    host.requests.clear()
    assert Library(warn=warnings.append).export_cache(home.path / "export.zip").skills == [allowed]
    [warning] = warnings
    assert warning.startswith(f"{denied} is not exported")
    assert not host.requests
