"""What a user is told when a reference is not quite what they think."""

import json

import pytest

from tests.library.samples import skills
from tests.providers.samples import zip_of
from tests.support import canarchy_manifest, refused, skill_md


def test_a_folder_that_hides_a_name_wins_with_a_warning(library, repo, warnings):
    repo.commit({"pdf/SKILL.md": skill_md("alpha"), **skills("pdf")})
    library.add_provider("team", repo.url)
    [fetched, _] = [library.fetch(f"{repo.url}#pdf") for _ in range(2)]
    this, that = f"{repo.url}#./pdf", f"{repo.url}#./skills/pdf"
    names = [library.fetch(ref).name for ref in (fetched.pin, this, "team:alpha", that)]
    assert names == ["alpha", "alpha", "alpha", "pdf"]
    assert [text for text in warnings if "read as the folder" in text] == [
        f"pdf is read as the folder of alpha: {this}. The skill pdf is {that}."
    ] * 2


@pytest.mark.parametrize("name", ["pwd", "code", "rlkey", "pass", "sas", "ticket", "sessionid"])
def test_a_pin_leaves_out_a_secret_parameter_and_says_so(library, host, warnings, name):
    host.files["/pdf.zip"] = zip_of(skills("pdf"))
    fetched = library.fetch(f"{host.url}/pdf.zip?v=1&{name}=pl4nted")
    assert (fetched.source_ref, "pl4nted" in repr(fetched)) == (f"{host.url}/pdf.zip?v=1", False)
    library.fetch(fetched.pin)
    assert ["leaves out a secret" in text for text in warnings] == [True]


def test_two_addresses_that_differ_only_in_a_secret_are_two_files(library, host):
    files = [zip_of(skills("one")), zip_of(skills("two"))]
    host.intercept = lambda request, answer: host.files.update({"/a.zip": files.pop(0)}) or answer()
    with library.session():
        assert [library.fetch(f"{host.url}/a.zip?code={code}").name for code in "12"] == ["one", "two"]


def test_a_stale_declared_hash_is_told_at_its_line_by_a_refresh_and_by_a_fetch(library, host, repo):
    manifests = {
        name: canarchy_manifest(name, name, provenance={"sha256": "a" * 64}, entry={"path": f"{name}/steps.md"})
        for name in ("one", "two")
    }
    for name, text in manifests.items():
        repo.commit({f"{name}/{name}.skill.yaml": text, f"{name}/steps.md": name})
    result = library.refresh(repo.url)
    assert (result.skill_count, len(result.faults), len(host.requests)) == (0, 2, 4)
    line = next(number for number, text in enumerate(manifests["one"].split("\n"), 1) if "sha256" in text)
    for fault in (result.faults[0], refused("SKILL_INTEGRITY_MISMATCH", library.fetch, f"{repo.url}#./one")):
        place = [fault.detail[key] for key in ("path", "field", "line")]
        assert (fault.code, place) == ("SKILL_INTEGRITY_MISMATCH", ["one/one.skill.yaml", "provenance.sha256", line])


def test_a_catalog_with_no_suffix_is_read_with_a_prefix_and_has_the_common_metadata(library, host, repo):
    repo.commit(skills("pdf"))
    host.files["/list"] = json.dumps([{"name": "pdf", "url": repo.url}]).encode()
    assert "`catalog+`" in refused("SKILL_FETCH_FAILED", library.fetch, f"{host.url}/list#pdf").message
    assert "`catalog+`" in refused("INVALID_ARGUMENTS", library.fetch, f"{host.url}/list?id=1#pdf").message
    assert "`catalog+`" not in refused("SKILL_FETCH_FAILED", library.fetch, f"{host.url}/absent.git").message
    assert library.add_provider("shop", f"catalog+{host.url}/list?id=1").source_ref == f"catalog+{host.url}/list?id=1"
    assert library.fetch("shop:pdf").name == "pdf"
    [entry], [skill] = (library.search(provider=provider).results for provider in ("shop", repo.url))
    assert skill.metadata.keys() - entry.metadata.keys() == {"name"}  # That one is the frontmatter's own.


@pytest.mark.parametrize("ref", ["team:pdf@both", "pdf@both", "{url}#pdf@both"])
def test_each_choice_for_an_ambiguous_revision_can_be_fetched(library, repo, ref):
    old = repo.commit(skills("pdf", "docx"))
    repo.tag("both")
    new = repo.commit(skills("xlsx"))
    repo.branch("both")
    library.add_provider("team", repo.url)
    choices = refused("SKILL_AMBIGUOUS", library.fetch, ref.format(url=repo.url)).detail["choices"]
    assert [library.fetch(choice).pin for choice in choices] == [f"{repo.url}#skills/pdf@{id}" for id in (new, old)]


def test_offline_a_providers_name_warns_and_a_miss_names_the_reference(library, offline, repo, warnings):
    commit = repo.commit(skills("pdf", "docx") | {"skills/docx/more": "1"})
    library.add_provider("team", repo.url)
    pin = library.fetch("team", skill="pdf").pin
    offline().fetch_many([pin, "starter:skill-author"])
    assert warnings == []
    offline().fetch_many(["team:pdf", "pdf"])
    assert warnings == [f"Offline: using {repo.url} as it was last seen, at {commit[:12]}."]
    assert "team:docx" in refused("SKILL_CACHE_MISS", offline().fetch_many, [pin, "team:docx"]).message


def test_a_failed_refresh_names_its_provider(offline):
    assert offline().refresh("openai").faults[0].detail["provider"] == "openai"


def test_a_search_mends_two_swapped_letters(library, repo, warnings):
    repo.commit({"SKILL.md": skill_md("forms", "Fills a pdf.")})
    library.search("pfd", provider=repo.url)
    assert warnings[-1].endswith("Did you mean pdf?")


def test_each_near_miss_says_what_to_do(library, host, repo):
    repo.commit(skills(*(f"s{number}" for number in range(12))) | {"skills/s1/bin/run.sh": "echo\n"})
    repo.tag("main")
    for code, call, argument, words in [
        ("SKILL_PROVIDER_NOT_FOUND", library.remove_provider, "nope", "skills provider list"),
        ("SKILL_PROVIDER_NOT_FOUND", library.remove_provider, "openai", "preset"),
        ("SKILL_NOT_FOUND", library.fetch, f"{repo.url}#skills/s1/bin/run.sh@main", f"{repo.url}#skills/s1@main."),
        ("SKILL_REVISION_NOT_FOUND", library.fetch, f"{repo.url}@zzz", "It has main."),
        ("SKILL_AMBIGUOUS", library.fetch, repo.url, f"{repo.url}#skills/s0"),
        ("SKILL_INTEGRITY_MISMATCH", library.fetch, f"builtin:starter#skill-author@sha256:{'0' * 64}", "release"),
    ]:
        error = refused(code, call, argument)
        assert words in error.message + error.hint


@pytest.mark.parametrize("skill", ["pdf", "pdf/SKILL.md"])
def test_a_file_past_the_limit_is_named(library, host, skill):
    host.files["/all.zip"] = zip_of(skills("pdf") | {"skills/pdf/big.bin": "x" * 1001})
    library.settings = library.settings._replace(limits=library.settings.limits._replace(file_bytes=1000))
    assert "big.bin" in refused("SKILL_LIMIT_EXCEEDED", library.fetch, f"{host.url}/all.zip#{skill}").message
