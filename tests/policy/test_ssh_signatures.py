"""Commits and tags that real Git signs, with Git as the judge."""

import shutil
import subprocess
from datetime import timedelta

import pytest

from canarchy_skills import Context, Library, Project, Settings, SkillError
from tests.support import Repository, refused
from tests.support.plugins import MARKETPLACE, marketplace
from tests.support.repository import git_environment
from tests.support.submodules import record_submodule

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")

DENIED = "SKILL_POLICY_DENIED"
# The tests' commits are dated 2025-01-01T00:00:00Z.
SIGNERS = [
    "ana@test {key}",
    "# A comment.\n\nbo@test {other}\nana@test,*@test {key} her laptop",
    "bo@test {other}",
    "",
    'ana@test namespaces="git" {key}',
    'ana@test NAMESPACES="file,g*" {key}',
    'ana@test namespaces="file" {key}',
    'ana@test namespaces="*,!git" {key}',
    'ana@test namespaces="file" {key}\nana@test {key}',
    'ana@test valid-after="20240101",valid-before="20250601" {key}',
    'ana@test valid-after="20250101000000Z" {key}',
    'ana@test valid-after="20250101000001Z" {key}',
    'ana@test valid-before="202501010000Z" {key}',
    'ana@test valid-before="20241231235959Z" {key}',
    'ana@test valid-before="20240101" {key}\nnew@test {key}',
    "ana@test cert-authority {key}",
    "*@test cert-authority {other}",
    "*@elsewhere cert-authority {other}",
    '*@test cert-authority,namespaces="file" {other}',
]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder of keys. `other` is also the authority of the certificates."""
    folder = tmp_path_factory.mktemp("keys")

    def keygen(*arguments):
        subprocess.run(["ssh-keygen", "-q", *arguments], cwd=folder, check=True)

    for name in ("ed25519", "other", "certified", "expired", "host"):
        keygen("-t", "ed25519", "-N", "", "-f", name)
    keygen("-t", "ecdsa", "-b", "384", "-N", "", "-f", "ecdsa")
    keygen("-t", "rsa", "-b", "2048", "-N", "", "-f", "rsa")
    certify = ("-s", "other", "-I", "id", "-n", "ana@test")
    keygen(*certify, "-V", "20240101:20250601", "certified.pub")
    keygen(*certify, "-V", "20230101:20240101", "expired.pub")
    keygen(*certify, "-h", "host.pub")
    return folder


@pytest.fixture
def signers(home, set_policy, keys):
    """Sets the allowed signers, where `{key}` and `{other}` stand for public keys."""
    set_policy('[[policy.signed]]\nsource = "*"\nallowed_signers = "signers"')

    def write(lines="ana@test {key}", key="ed25519"):
        public = {name: " ".join((keys / f"{name}.pub").read_text().split()[:2]) for name in (key, "other")}
        (home.path / "signers").write_text(lines.format(key=public[key], other=public["other"]) + "\n")
        return home.path / "signers"

    write()
    return write


def sign(repo, key, *command):
    certificate = key.with_name(f"{key.name}-cert.pub")
    signing_key = certificate if certificate.exists() else key
    repo.git("-c", "gpg.format=ssh", "-c", f"user.signingKey={signing_key}", *command, "--message", "Signed\n\nTwice.")


def git_accepts(repo, signers_file, *command):
    command = ["git", "-C", repo.path, "-c", f"gpg.ssh.allowedSignersFile={signers_file}", *command]
    return subprocess.run(command, env=git_environment(), capture_output=True).returncode == 0


def we_accept(ref):
    try:
        Library().fetch(ref)
    except SkillError as error:
        assert error.code == DENIED, error.message
        return False
    return True


@pytest.mark.parametrize(
    ("key", "kind"),
    [*((key, "commit") for key in ("ed25519", "ecdsa", "rsa", "certified", "expired", "host")), ("ed25519", "tag")],
)
def test_our_verdict_is_gits(repo, keys, signers, key, kind):
    if kind == "commit":
        sign(repo, keys / key, "commit", "--allow-empty", "-S")
        repo.tag("v1")
    else:
        sign(repo, keys / key, "tag", "-s", "v1")
    for lines in SIGNERS if key == "ed25519" else SIGNERS[:1] + SIGNERS[-4:]:
        file = signers(lines, key)
        assert we_accept(f"{repo.path}#skills/pdf@v1") == git_accepts(repo, file, f"verify-{kind}", "v1"), lines


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_signature_does_not_carry_over_to_an_altered_commit(host, repo, keys, signers, object_format):
    signed = host.repository("team/signed", object_format=object_format)
    signed.commit(repo.files())
    assert not we_accept(f"{signed.url}#skills/pdf")
    sign(signed, keys / "ed25519", "commit", "--allow-empty", "-S")
    assert we_accept(f"{signed.url}#skills/pdf")
    altered = signed.git("cat-file", "commit", "HEAD").replace("Twice", "Thrice") + "\n"
    signed.branch("altered", signed.git("hash-object", "-t", "commit", "-w", "--stdin", input=altered.encode()))
    assert not we_accept(f"{signed.url}#skills/pdf@altered")


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_tag_vouches_only_for_its_own_name_and_commit(host, repo, keys, signers, protocol):
    host.protocol = protocol
    commit = repo.git("rev-parse", "HEAD")
    sign(repo, keys / "ed25519", "tag", "-s", "v1")
    repo.tag("unsigned", annotated=True)
    repo.git("update-ref", "refs/tags/v2", "refs/tags/v1")
    ref = f"{repo.url}#skills/pdf"
    assert we_accept(f"{ref}@{commit}")
    assert we_accept(f"{ref}@v1")
    assert not any(map(we_accept, (ref, f"{ref}@main", f"{ref}@unsigned", f"{ref}@v2")))
    later = repo.commit({"skills/pdf/notes.md": "Later.\n"})
    repo.tag("v1")
    assert not any(map(we_accept, (f"{ref}@v1", f"{ref}@{later}")))


def test_a_range_needs_the_signature_of_the_tag_that_it_came_to(repo, keys, signers):
    sign(repo, keys / "ed25519", "tag", "-s", "v1.0.0")
    ref = f"{repo.url}#skills/pdf@^1"
    Project().add([ref])
    assert [signature.kind for signature in Library().show(ref).signatures] == ["tag"]
    repo.tag("v1.1.0")
    assert not we_accept(ref)
    assert not Project().verify().faults


def test_a_signed_tag_holds_after_an_import_and_a_prune(home, host, repo, keys, signers, offline):
    sign(repo, keys / "ed25519", "tag", "-s", "v1")
    Project().add([f"{repo.url}#skills/pdf@v1"])
    [installed] = Project().skills()
    exporter = Library(Settings.load(cache_dir=home.path / "exporter")._replace(policy_files=()))
    exporter.export_cache(home.path / "export.zip", [installed.pin])
    Library().prune_cache(everything=True)
    host.requests.clear()

    offline().import_cache(home.path / "export.zip")
    offline().prune_cache(timedelta(0))
    assert not Project().verify().faults
    [signature] = offline().show(installed.pin).signatures
    assert (signature.kind, signature.signer, signature.is_checked) == ("tag", "ana@test", True)
    assert not host.requests
    signers("bo@test {other}")
    refused(DENIED, offline().fetch, installed.pin)


def test_files_without_a_commit_cannot_meet_the_rule(repo, signers):
    assert "not read from a Git commit" in refused(DENIED, Library().fetch, f"{repo.path}#skills/pdf").message


@pytest.mark.parametrize("line", ["{key}", "ana@test no-such-option {key}", 'ana@test valid-after="May" {key}'])
def test_a_mistake_among_the_signers_is_named(repo, signers, line):
    signers(f"bo@test {{other}}\n{line}")
    assert refused("SKILL_CONFIG_INVALID", Library().fetch, f"{repo.url}#skills/pdf").detail["line"] == 2


def test_update_leaves_a_pin_from_before_the_policy_for_a_signed_commit(home, repo, keys, signers):
    Project(library=Library(Settings.load()._replace(policy_files=()))).add([f"{repo.url}#skills/pdf"])
    assert [fault.code for fault in Project().verify().faults] == [DENIED]
    sign(repo, keys / "ed25519", "commit", "--allow-empty", "-S")  # The skill's own files stay as they are.
    assert [change.action for change in Project().update().skills] == ["updated"]
    assert not Project().verify().faults


def test_an_unsigned_release_is_named_and_the_signed_one_may_stay(repo, keys, signers):
    sign(repo, keys / "ed25519", "tag", "-s", "v1.0.0")
    Project().add([f"{repo.url}#skills/pdf@^1"])
    repo.commit({"skills/pdf/notes.md": "Later.\n"})
    repo.tag("v1.1.0")
    error = refused(DENIED, Project().update)
    assert "the tag v1.1.0" in error.message
    assert "remove" not in error.hint
    signers("bo@test {other}")
    assert "`skills remove pdf`" in refused(DENIED, Project().update).hint


def test_a_range_in_a_superproject_needs_the_signature_of_its_tag(host, repo, keys, signers):
    sign(repo, keys / "ed25519", "commit", "--allow-empty", "-S")
    outer = host.repository("team/outer")
    record_submodule(outer, "inner", repo.url, repo.git("rev-parse", "HEAD"))
    sign(outer, keys / "ed25519", "tag", "-s", "v1.0.0")
    assert we_accept(f"{outer.url}#inner/skills/pdf@^1")
    outer.tag("v1.1.0")
    assert not we_accept(f"{outer.url}#inner/skills/pdf@^1")


def test_an_export_has_the_tags_of_superprojects_and_remote_plugins(home, host, repo, keys, signers, offline):
    commit = repo.git("rev-parse", "HEAD")
    remote = host.repository("team/remote")
    entry = {"name": "kit", "source": {"source": "url", "url": remote.url, "sha": remote.commit(repo.files())}}
    market = host.repository("team/market")
    market.commit({MARKETPLACE: marketplace(entry)})
    outer = host.repository("team/outer")
    in_submodule = f"{outer.url}#inner/skills/pdf@{record_submodule(outer, 'inner', repo.url, commit)}"
    exporter = Library(Settings.load(cache_dir=home.path / "exporter")._replace(policy_files=()))
    refs = [in_submodule, exporter.fetch(market.url, plugin="kit").pin]
    for each in (repo, remote, market, outer):
        sign(each, keys / "ed25519", "tag", "-s", "v1")
    exporter.export_cache(home.path / "export.zip", refs)

    offline().import_cache(home.path / "export.zip")
    assert [offline().fetch(ref).name for ref in refs] == ["pdf", "kit"]


def test_a_patch_from_before_the_rule_is_refused_and_can_be_dropped(home, repo, keys, signers):
    sign(repo, keys / "ed25519", "commit", "--allow-empty", "-S")
    no_policy = {"CANARCHY_SKILLS_POLICY": ""}
    home.ok("add", f"{repo.url}#skills/pdf")
    (home.cwd / ".agents/skills/pdf/notes.md").write_text("Ours.\n")
    home.fails(DENIED, "patch", "pdf")
    home.ok("patch", "pdf", env=no_policy)
    home.fails(DENIED, "load", "pdf")
    assert not Context().index().items
    home.ok("patch", "pdf", "--drop")
    assert not Project().verify().faults


def test_the_change_that_leaves_a_refused_pin_can_be_reviewed(home, repo, keys, signers):
    Project(library=Library(Settings.load()._replace(policy_files=()))).add([f"{repo.url}#skills/pdf"])
    Repository.create(home.cwd).commit({})
    sign(repo, keys / "ed25519", "commit", "--allow-empty", "-S")
    Project().update()
    [comparison] = home.ok("diff", "--base", "HEAD").data["skills"]
    assert "is refused by the rule" in comparison["notes"][0]
    signers("bo@test {other}")
    home.fails(DENIED, "diff", "--base", "HEAD")
