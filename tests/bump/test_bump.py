"""`skills bump`."""

import codecs
import json
import os

import pytest

from canarchy_skills import Code, Library, Options, PartialFailure, bump_pins
from tests.support import skill_md, write_files
from tests.support.faults import spread
from tests.support.plugins import HOOKS, MARKETPLACE, marketplace, plugin_files
from tests.support.submodules import record_submodule
from tests.support.work import assert_linear, count_calls


@pytest.fixture
def repo(host):
    repo = host.repository()
    repo.commit({f"skills/{name}/SKILL.md": skill_md(name) for name in "abcde"})
    return repo


@pytest.fixture
def script(home):
    return home.cwd / "run.sh"


@pytest.fixture
def bump(script, library):
    return lambda **options: bump_pins([script], library=library, **options)


def pin(repo, name, rev="HEAD"):
    return f"{repo.url}#skills/{name}@{repo.git('rev-parse', rev)}"


def change(repo, name, body="Changed.\n"):
    return repo.commit({f"skills/{name}/SKILL.md": skill_md(name, body=body)})


def failure(bump, **options):
    with pytest.raises(PartialFailure) as raised:
        bump(**options)
    return raised.value


def test_of_ten_pins_only_the_changed_one_moves_once(home, host, repo, script):
    other = host.repository("team/other")
    other.commit({f"skills/{name}/SKILL.md": skill_md(name) for name in "fghij"})
    pins = [pin(repo, name) for name in "abcde"] + [pin(other, name) for name in "fghij"]
    before = "".join(f'skills fetch "{text}"\n' for text in pins)
    script.write_text(before)
    change(repo, "c")
    assert "`skills bump run.sh`" in home.fails("SKILL_OUTDATED", "bump", "run.sh", "--check").error["hint"]
    assert "+Changed." in home.run("bump", "run.sh", "--diff").stdout
    assert script.read_text() == before
    [moved] = home.ok("bump", "run.sh").data["pins"]
    assert (moved["line"], moved["previous"], moved["pin"]) == (3, pins[2], pin(repo, "c"))
    assert script.read_text() == before.replace(pins[2], pin(repo, "c"))
    assert home.ok("bump", "run.sh", "--check").data == {"pins": [], "count": 10, "dry_run": True}


@pytest.mark.parametrize(
    "mark, encoding, end",
    [
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (b"", "latin-1", "\r"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
    ],
)
def test_every_other_byte_the_mode_and_a_link_stay(home, repo, script, library, mark, encoding, end):
    def content():
        text = f"{pin(repo, 'a')}{end}# café\nx '{pin(repo, 'a')}' \\{end}  --sha256={repo.digest('skills/a')} # à b"
        return mark + text.encode(encoding)

    script.write_bytes(content())
    script.chmod(0o550)
    (home.cwd / "link").symlink_to(script)
    change(repo, "a")
    assert [moved.line for moved in bump_pins(["link", script], library=library).pins] == [1, 3]
    assert script.read_bytes() == content()
    assert (script.stat().st_mode & 0o777, (home.cwd / "link").is_symlink()) == (0o550, True)


def test_a_comment_says_what_to_follow_and_rev_overrides_it(repo, script, bump):
    old = pin(repo, "a")
    revisions = {}
    for name in ("v1.1.0", "v2.0.0", "next", "main"):
        revisions[name] = change(repo, "a", name)
        (repo.tag if name.startswith("v") else repo.branch)(name)
    comments = {"# ^1": "v1.1.0", "# next": "next", "# v2.0.0": "v2.0.0", "# TODO": "main", "# the next one": "main"}
    text = "".join(f"{old} {comment}\n" for comment in comments)
    script.write_text(text)
    assert [moved.pin[-40:] for moved in bump().pins] == [revisions[name] for name in comments.values()]
    script.write_text(text)
    assert {moved.pin[-40:] for moved in bump(rev="*").pins} == {revisions["v2.0.0"]}
    script.write_text(f"{old} # @deleted")
    assert failure(bump).code == Code.REVISION_NOT_FOUND


def release(repo, *tags):
    """Tags a new edition of `a` for each tag, then commits unreleased work. Returns the pins by tag."""
    for tag in tags:
        change(repo, "a", tag)
        repo.tag(tag, annotated=True)
    change(repo, "a", f"Not released after {tags}.")
    return {tag: pin(repo, "a", f"{tag}^{{commit}}") for tag in tags} | {"main": pin(repo, "a")}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("{} # ~1.2 keep on v1", "v1.2.5"),
        ("{} # <2 until March", "v1.3.0"),
        ("{} # stay on 1.x, please", "v1.3.0"),
        ("FROM x\n# ^1\nRUN skills fetch {}\n", "v1.3.0"),
        ("{} # takes ~5 minutes", "main"),
        ("{} /* ^1 */", "v1.3.0"),
        ('fetch("{}");// ^1', "v1.3.0"),
        ("{} -- ^1", "v1.3.0"),
        ("REM ^1\nskills fetch {}", "v1.3.0"),
        ("// @ts-ignore\n{}", "main"),
        ("# >=3.11 is needed\n{}", "main"),
    ],
)
def test_a_range_counts_among_words_and_on_the_line_above(repo, script, bump, text, expected):
    script.write_text(text.format(pin(repo, "a")))
    pins = release(repo, "v1.2.0", "v1.2.5", "v1.3.0", "v2.0.0")
    bump()
    assert script.read_text() == text.format(pins[expected])


@pytest.mark.parametrize(
    "text, expected",
    [
        ("# ^1\n\n{0}", ["v1.3.0"]),
        ("# ~1.2\r\n- name: Fetch\r\n  run: skills fetch {0}", ["v1.2.5"]),
        ("# ^1\n\n\n# Needs tool 7.x\n{0}", ["v1.3.0"]),
        ("# ^1\nARG A\n{0}\n{0} # *\n{0}\n\n{0}", ["v1.3.0", "v2.0.0", "v1.3.0", "v2.0.0"]),
        ("# ^3\nnpm install tool\n{0}", ["v2.0.0"]),
        ("# stay on 1.x of the tool\n\n{0}", ["v2.0.0"]),
    ],
)
def test_a_range_further_up_keeps_a_release_within_it(repo, script, bump, text, expected):
    pins = release(repo, "v1.2.0", "v1.2.5", "v1.3.0", "v2.0.0")
    script.write_bytes(text.format(pins["v1.2.0"]).encode())
    assert [moved.tag for moved in bump().pins] == expected


def test_a_range_further_up_does_not_take_a_pin_off_its_branch(repo, script, bump):
    script.write_text(f"# ^1\n\n{release(repo, 'v1.2.0')['main']}")
    change(repo, "a")
    assert [moved.pin for moved in bump().pins] == [pin(repo, "a")]


def test_a_range_in_prose_does_not_downgrade_a_release(repo, script, bump):
    pins = release(repo, "v1.1.0", "v1.2.0", "v1.3.0")
    script.write_text(f"# Needs tool 1.1.x\n{pins['v1.2.0']}")
    assert [moved.tag for moved in bump().pins] == ["v1.3.0"]


def test_the_pin_of_a_release_goes_to_the_newest_release(home, repo, script):
    pins = release(repo, "v1.1.0", "b-v5.0.0", "v2.0.0-rc.1", "v2.0.0", "v3.0.0-rc.1", "v3.0.0-rc.2")
    moves = [
        ("v1.1.0", "", "v2.0.0"),
        ("v1.1.0", " # TODO", "v2.0.0"),
        ("v1.1.0", " # @main", "main"),
        ("v2.0.0-rc.1", "", "v2.0.0"),
        ("v2.0.0", "", "v2.0.0"),
        ("v3.0.0-rc.1", "", "v3.0.0-rc.2"),
        ("b-v5.0.0", "", "main"),  # Another skill's release.
    ]
    script.write_text("".join(f"{pins[old]}{comment}\n" for old, comment, _ in moves))
    first = home.ok("bump", script, "--diff").data["pins"][0]
    assert (first["previous_tag"], first["tag"], first["is_downgrade"]) == ("v1.1.0", "v2.0.0", False)
    printed = home.run("bump", script).stdout
    assert "a v1.1.0 -> v2.0.0\n" in printed
    assert script.read_text() == "".join(f"{pins[new]}{comment}\n" for _, comment, new in moves)


def test_a_release_whose_skill_has_changed_since_says_how_to_follow_the_branch(home, repo, script):
    repo.tag("v1.0.0")
    written = pin(repo, "a")
    script.write_text(f"{written}\n{pin(repo, 'b')}\n")
    change(repo, "a")
    [warning] = home.ok("bump", script).warnings
    assert warning.startswith("a stays as in v1.0.0")
    script.write_text(f"{written} {warning.split('`')[1]}\n")
    moved = home.ok("bump", script)
    assert ([one["pin"] for one in moved.data["pins"]], moved.warnings) == ([pin(repo, "a")], [])


def test_offline_a_pin_that_may_be_a_release_stays(home, repo, script, library):
    pins = release(repo, "v1.1.0")
    for ref in (pins["v1.1.0"], f"{repo.url}#skills/a"):
        library.fetch(ref)
    script.write_text(f"{pins['v1.1.0']}\n{pins['main']}")
    home.fails("SKILL_CACHE_MISS", "bump", script, "--offline")
    assert script.read_text() == f"{pins['v1.1.0']}\n{pins['main']}"
    assert len(home.ok("bump", script, "--offline", "--rev", "HEAD").data["pins"]) == 1


def test_a_downgrade_is_called_one(home, repo, script):
    start = pin(repo, "a")
    pins = release(repo, "v1.0.0", "v2.0.0")
    repo.git("switch", "--create", "maintenance", "v1.0.0")
    release(repo, "v1.0.1")
    repo.switch("main")
    lines = {
        f"{pins['v2.0.0']} # ^1": True,
        f"{pins['main']} # ^1": True,
        f"{pins['main']} # ^2": True,
        f"{pins['v1.0.0']} # ^1": False,
        f"{start} # ^1": False,
    }
    script.write_text("\n".join(lines))
    printed = home.run("bump", script, "--check").stdout.splitlines()
    assert ["downgrade" in line.rpartition("->")[2] for line in printed if "->" in line] == list(lines.values())


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="Only root can give a file away.")
def test_root_keeps_the_owner_of_the_file(repo, script, bump):
    script.write_text(pin(repo, "a"))
    os.chown(script, 1234, 5678)
    script.chmod(0o2750)
    change(repo, "a")
    assert bump().pins
    assert (script.stat().st_uid, script.stat().st_gid, script.stat().st_mode & 0o7777) == (1234, 5678, 0o2750)


def test_on_a_full_disk_a_file_changes_only_if_that_is_reported(faults, new_home, repo):
    old = pin(repo, "a")
    change(repo, "a")

    def run(**fault):
        home = new_home()
        (home.cwd / "run.sh").write_text(old)
        done = faults.run(home, "bump", "run.sh", "--json", **fault)
        is_reported = bool((done.envelope["data"] or {}).get("pins"))
        assert (home.cwd / "run.sh").read_text() == (pin(repo, "a") if is_reported else old)
        return done

    events = run().events
    for at in {*spread(events, 5), *range(events - 3, events)}:
        run(fault="full", at=at)


def test_a_digest_moves_with_its_pin_and_no_other(repo, script, bump, warnings):
    old_digest = repo.digest("skills/a")
    unchanged = f"skills fetch {pin(repo, 'b')} --sha256 {repo.digest('skills/b')}"

    def content():
        digest = repo.digest("skills/a")
        return f"""
        skills fetch --sha256 "sha256:{digest}" {pin(repo, "a")} && {unchanged}
        SUM={digest}
        skills fetch {pin(repo, "a")} --sha256 "$SUM"
        library.fetch("{pin(repo, "a")}",
            sha256="{digest}")
        skills fetch {repo.url}#skills/a@v1 --sha256 {old_digest} --to "$DIR"
        library.fetch(PIN, sha256="{digest}")
        run(["skills", "fetch", PIN, "--sha256", "{digest}"])
        """

    script.write_text(content())
    change(repo, "a")
    bump()
    assert script.read_text() == content()
    assert warnings == []


def test_a_digest_that_cannot_move_is_reported(repo, script, bump, warnings):
    wrong = f"skills fetch {pin(repo, 'a')} --sha256 {'0' * 64}\n"
    script.write_text(f'{wrong}skills fetch {pin(repo, "b")} --sha256 "$FROM_ELSEWHERE"')
    change(repo, "a")
    change(repo, "b")
    assert failure(bump).code == Code.INTEGRITY_MISMATCH
    assert script.read_text().startswith(wrong)
    assert warnings == [f"{script}:2: If a variable has the digest of b, set it to {repo.digest('skills/b')}."]


def test_a_pin_in_trouble_stays_and_the_others_move(repo, script, bump, refusing_url):
    stuck = "".join(f"{pin(repo, name)}\n" for name in "abc") + f"{refusing_url}/x.git#a@{'1' * 40}\n"
    script.write_text(stuck + pin(repo, "d"))
    repo.git("mv", "skills/a", "elsewhere")
    repo.git("rm", "-r", "skills/b")
    repo.commit({"skills/c/SKILL.md": skill_md("intruder", "Does something else.")})
    change(repo, "d")
    faults = failure(bump).faults
    assert [fault.code for fault in faults] == [Code.NOT_FOUND] * 3 + [Code.FETCH_FAILED]
    assert faults[0].detail["choices"] == [f"{repo.url}#elsewhere"]
    assert script.read_text() == stuck + pin(repo, "d")


def test_a_pin_leaves_a_commit_that_a_forced_push_took_away(repo, script, bump, library):
    script.write_text(library.fetch(pin(repo, "a")).pin)
    repo.git("commit", "--amend", "--message", "Rewritten")
    bump()
    assert script.read_text() == pin(repo, "a")


@pytest.mark.parametrize("has_main_moved", [False, True])
def test_a_pin_from_another_branch_is_not_moved_back_unasked(repo, script, bump, has_main_moved):
    start = repo.git("rev-parse", "HEAD")
    change(repo, "a")
    repo.branch("next")
    repo.git("reset", "--hard", start)
    if has_main_moved:
        change(repo, "b")
    before = f"{pin(repo, 'a', 'next')}\n{pin(repo, 'c', 'next')}\n"
    script.write_text(before)
    [fault] = failure(bump).faults
    assert (fault.code, fault.detail["file_line"]) == (Code.AMBIGUOUS, 1)
    assert script.read_text() == before
    assert "`# branch: NAME`" in fault.hint
    assert [moved.pin for moved in bump(rev="HEAD").pins] == [pin(repo, "a")]


def test_a_new_hook_needs_consent_and_hidden_text_is_refused(repo, script, bump, warnings):
    old = f"{pin(repo, 'a')}\n{pin(repo, 'b')}\n"
    script.write_text(old + pin(repo, "c"))
    repo.commit({"skills/a/SKILL.md": skill_md("a", hooks=HOOKS), "skills/c/scripts/new.sh": "#!/bin/sh\n"})
    change(repo, "b", "Plain\U000e0041\U000e0042 text.\n")
    assert [fault.code for fault in failure(bump).faults] == [Code.CONFIRMATION_REQUIRED, Code.UNSAFE]
    assert script.read_text() == old + pin(repo, "c")
    assert any(warning.startswith("c gains 1 script") for warning in warnings)
    assert len(bump(options=Options(yes=True), allow_hidden_text=True).pins) == 2


def test_a_download_and_a_plugin_kept_elsewhere_move(host, repo, script, bump, library):
    remote = host.repository("team/remote")
    remote.commit(plugin_files("office"))
    repo.commit({MARKETPLACE: marketplace({"name": "office", "source": {"source": "url", "url": remote.url}})})
    host.files["/SKILL.md"] = skill_md("lone").encode()

    def pins():
        refs = [(f"{host.url}/SKILL.md", None), (repo.url, "office"), ("starter:skill-author", None)]
        return json.dumps([library.fetch(ref, plugin=plugin).pin for ref, plugin in refs])

    script.write_text(pins())
    assert bump().pins == []
    remote.commit({"more.md": "More."})
    host.files["/SKILL.md"] = skill_md("lone", body="New.\n").encode()
    assert len(bump().pins) == 2
    assert script.read_text() == pins()


def test_a_path_through_a_submodule_follows_the_superproject(host, repo, script, bump):
    outer = host.repository("team/outer")
    record_submodule(outer, "vendor", repo.url, repo.git("rev-parse", "HEAD"))
    script.write_text(f"{outer.url}#vendor/skills/a@{outer.git('rev-parse', 'HEAD')}")
    commit = change(repo, "a")
    assert bump().pins == []
    record_submodule(outer, "vendor", repo.url, commit)
    bump()
    assert script.read_text() == f"{outer.url}#vendor/skills/a@{outer.git('rev-parse', 'HEAD')}"


def test_a_guess_at_a_source_on_this_machine_needs_consent(repo, script, bump):
    known = f"{repo.path.as_uri()}#skills/a@{repo.git('rev-parse', 'HEAD')}"
    script.write_text(f"{known}\n{repo.path}#skills/b@sha256:{'0' * 64}")
    change(repo, "a")
    error = failure(bump)
    assert (error.code, [moved.name for moved in error.result.pins]) == (Code.UNSAFE, ["a"])
    assert [moved.name for moved in bump(options=Options(yes=True)).pins] == ["b"]


def test_many_pins_share_requests_and_take_linear_time(home, host, script):
    requests = set()

    def calls_for(size):
        repo = host.repository(f"team/of-{size}")
        names = [f"s{number}" for number in range(size)]
        old = repo.commit({f"{name}/SKILL.md": skill_md(name, body=str(size)) for name in names})
        repo.commit({f"{name}/new.md": f"{name} of {size}" for name in names})
        write_files(home.cwd, {"run.sh": "".join(f"{repo.url}#{name}@{old} # {name}\n" for name in names)})
        host.requests.clear()
        bumped, calls = count_calls(lambda: bump_pins([script], library=Library(warn=lambda text: None)))
        assert len(bumped.pins) == size
        requests.add(len(host.requests))
        return calls

    assert_linear(calls_for)
    assert len(requests) == 1


def test_every_form_of_address_moves_and_keeps_its_spelling(home, repo, script):
    sources = ["github:acme/kit", "acme/kit", "ssh://git@git.test/acme/kit.git", "git@git.test:acme/kit.git"]
    for address in ["https://github.com/acme/kit.git", "https://github.com/acme/kit", *sources[2:]]:
        home.instead_of(address, repo.url)
    old = repo.commit({"skills/pdf/SKILL.md": skill_md("pdf")})
    text = "".join(f"skills fetch '{source}#skills/pdf@{old}'  # 1.x\n" for source in sources)
    script.write_text(text)
    new = change(repo, "pdf")
    repo.tag("v1.0.0")
    change(repo, "pdf", "Not released.\n")
    home.ok("bump", script)
    assert script.read_text() == text.replace(old, new)


def test_a_pin_stays_when_only_its_bundle_gains_a_dependency(repo, script, bump):
    repo.commit({"bundle.json": '{"name": "kit"}'})
    script.write_text(pin(repo, "a"))
    repo.commit({"bundle.json": '{"name": "kit", "dependencies": ["b"]}'})
    assert bump().pins == []


def test_a_skill_that_was_moved_and_renamed_is_found_as_update_finds_it(repo, script, bump):
    repo.commit({"skills/a/SKILL.md": skill_md("a", description="Unlike the others.")})
    script.write_text(pin(repo, "a"))
    repo.commit({"skills/a": None, "new/z/SKILL.md": skill_md("z", description="Unlike the others.")})
    assert failure(bump).detail["choices"] == [f"{repo.url}#new/z"]
