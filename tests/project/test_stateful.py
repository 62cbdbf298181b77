"""Random commands, hand edits, merges and changes upstream.

No byte of the user's is lost, no patch is dropped and no pin moves unasked, a second update changes nothing, and after
a sync a fresh clone gets the same bytes.
"""

import itertools
import subprocess
import tomllib

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from canarchy_skills import PartialFailure, SkillError
from tests.project.user import AGENTS, CLAUDE, skill
from tests.support import Repository, everything, write_files
from tests.support.repository import git_environment

names = st.sampled_from(["a", "b", "c"])
folders = st.sampled_from([AGENTS, CLAUDE])
paths = st.sampled_from(["SKILL.md", "notes/more.md", "notes/mine.md"])
generated = st.sampled_from([".env", "node_modules/a/index.js", "notes/out.log"])
forced = st.sampled_from([False, False, True])


def pins(lock):
    entries = tomllib.loads(lock).get("skill", [])
    return {entry["name"]: (entry["source_ref"], entry["subpath"], entry.get("revision")) for entry in entries}


def with_dependencies(locked, names):
    names = [name for name in names if name in locked]
    for name in names:
        names += [needed for needed in locked[name].get("dependencies", []) if needed not in names]
    return set(names)


def merged_by_git(folder, ours, base, theirs, style):
    write_files(folder, {"ours": ours, "base": base, "theirs": theirs})
    command = ["git", "-c", f"merge.conflictStyle={style}", "merge-file", "--stdout", "ours", "base", "theirs"]
    return subprocess.run(command, cwd=folder, env=git_environment(), capture_output=True, text=True).stdout


def test_no_byte_is_lost_no_pin_moves_unasked_and_a_clone_gets_the_same(new_user, tmp_path):
    upstream, serial = Repository.create(tmp_path / "upstream"), itertools.count()
    kit = {"kit/bundle.json": '{"name": "kit"}'} | skill("c", "In the kit.\n", under="kit/skills")
    commits = [
        upstream.commit(skill("a") | skill("b") | skill("c") | kit | {"skills/a/.gitignore": ".env\n*.log\n"}),
        upstream.commit(skill("a", "Two.\n", needs=["b"]) | skill("b", "Two.\n", script=True)),
        upstream.commit(skill("c", needs=["absent"]) | {"skills/b/notes": None, "kit/skills/c/new.md": "New.\n"}),
        upstream.commit({"skills/a/.gitignore": ".env\n"}),
    ]
    a_moved = {f"moved/a/{path}": content for path, content in upstream.files("skills/a").items()}
    commits.append(upstream.commit({"skills/a": None} | a_moved))
    commits.append(upstream.commit({"skills/b": None}))

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.user, self.history = new_user(), []
            self.mine = {}  # What the user wrote, by where it must be.
            self.author = tmp_path / f"author-{next(serial)}"
            write_files(self.author, skill("a", "Draft.\n") | skill("c", "Draft.\n"))
            self.generated = set()  # What using skills wrote, which may be carried, set aside or backed up.

        @initialize()
        def start(self):
            self.push(commits[0])
            self.run("add", [f"{upstream.url}#a", f"{upstream.url}#b"], agents=["codex"])

        def run(self, method, *arguments, **options):
            before = everything(self.user.root)
            drafts = everything(self.author)
            patches = self.patches()
            is_complete = True
            try:
                changes = getattr(self.user, method)(*arguments, yes=True, **options)
            except PartialFailure as failure:
                changes = failure.result
                is_complete = False
            except SkillError:
                assert everything(self.user.root) == before
                return False
            finally:
                assert everything(self.author) == drafts
            for name in patches.keys() - self.patches().keys():
                if self.user.root / name in dict(changes.backups):  # Otherwise the source has all of its edits now.
                    assert options.get("force") or method in ("remove", "patch")
            if method == "update" and is_complete and not arguments[0]:
                assert not self.user.update(yes=True).files
            for folder, backup in changes.backups:
                for path in [path for path in self.mine if path.is_relative_to(folder)]:
                    assert options.get("force")
                    self.mine[backup / path.relative_to(folder)] = self.mine.pop(path)
            if method == "sync" and is_complete:
                assert [fault.detail.get("skills") for fault in self.user.verify().faults] == [
                    [name] for name in self.linked()
                ]
                self.check_a_fresh_clone()
            self.history.append(self.project_files())
            return True

        def run_moving_only(self, asked, method, *arguments, **options):
            """Runs a command that may move the pins of the skills in `asked` and of their dependencies."""
            before = pins(self.user.read("skills.lock"))
            may_move = with_dependencies(self.user.locked(), asked)
            self.run(method, *arguments, **options)
            after = pins(self.user.read("skills.lock"))
            may_move |= with_dependencies(self.user.locked(), asked)
            assert {name for name in before.keys() & after.keys() if before[name] != after[name]} <= may_move

        def check_a_fresh_clone(self):
            clone = new_user()
            clone.write(self.project_files())
            locked = self.user.locked()
            try:
                clone.sync(locked=True, yes=True)
            except PartialFailure as failure:  # It lacks the skills that were added from an agent's folder.
                for fault in failure.faults:
                    assert any("revision" not in locked[name] for name in fault.detail["skills"])
            else:
                assert clone.verify().faults == []
            linked = self.linked()
            members = [member for name in linked for member in locked.get(name, {}).get("holds", [])]
            for name in set(clone.installed()).difference(linked, members):
                assert clone.files(name).items() <= self.user.files(name).items()

        def linked(self):
            return [row.name for row in self.user.skills() if row.linked]

        def patches(self):
            return {f"skill-patches/{path.name}": path.read_text() for path in self.user.root.glob("skill-patches/*")}

        def project_files(self):
            return {name: self.user.read(name) for name in ("skills.toml", "skills.lock")} | self.patches()

        @rule(
            name=names | st.just("kit"), alias=st.none() | names, agents=st.sampled_from([[], ["claude"]]), force=forced
        )
        def add(self, name, alias, agents, force):
            path = name if name == "kit" else f"skills/{name}"
            self.run_moving_only(
                [alias or name], "add", [f"{upstream.url}#{path}"], name=alias, agents=agents, force=force
            )

        @rule(force=forced)
        def follow(self, force):
            """Like `--all`, this asks for every skill of the source. Those that it follows already must stay."""
            followed = {name for name, entry in self.user.locked().items() if entry.get("followed")}
            self.run_moving_only(self.user.locked().keys() - followed, "add", [upstream.url], follow=True, force=force)

        @rule(commit=st.sampled_from(commits), force=forced)
        def follow_through_a_push(self, commit, force):
            self.follow(force)
            self.update_after_a_push(commit, force)

        @rule(commit=st.sampled_from([commits[1], commits[-1]]), force=forced)
        def patch_a_followed_skill_before_a_push(self, commit, force):
            self.push(commits[0])
            self.follow(force=False)
            ours = self.user.root / AGENTS / "b" / "ours.md"
            if ours.parent.is_dir() and ours.resolve() == ours and not self.mine:  # A patch would take those over too.
                ours.write_text(f"Ours, {next(serial)}.\n")
                self.run_moving_only([], "patch", "b")
            self.update_after_a_push(commit, force)

        @rule(force=forced)
        def stop_following(self, force):
            self.run_moving_only([], "remove", [upstream.url], force=force)

        @rule(folder=folders, name=names, force=forced)
        def add_from_an_agents_folder(self, folder, name, force):
            self.run_moving_only([name], "add", [f"./{folder}/{name}"], force=force)

        @rule(name=names | st.just("kit"), force=forced)
        def remove(self, name, force):
            self.run_moving_only([], "remove", [name], force=force)

        @rule(name=names, on=st.booleans(), force=forced)
        def set_enabled(self, name, on, force):
            self.run_moving_only([], "set_enabled", [name], on, force=force)

        @rule(name=st.sampled_from(["a", "c"]), force=forced)
        def link(self, name, force):
            before = self.project_files()
            self.run("link", self.author / "skills" / name, force=force)
            assert self.project_files() == before

        @rule(name=st.sampled_from(["a", "c"]), force=forced)
        def unlink(self, name, force):
            before = self.project_files()
            self.run("unlink", [name], force=force)
            assert self.project_files() == before

        @rule(
            name=st.sampled_from(["a", "c"]),
            method=st.sampled_from(["sync", "update", "remove", "unlink"]),
            force=forced,
        )
        def link_before_a_command(self, name, method, force):
            self.link(name, force)
            arguments = [] if method == "sync" else [[name]]
            self.run_moving_only([name] if method == "update" else [], method, *arguments, force=force)

        @rule(force=forced)
        def sync(self, force):
            self.run_moving_only([], "sync", force=force)

        @rule(asked=st.lists(names, max_size=1), force=forced)
        def update(self, asked, force):
            self.run_moving_only(asked or self.user.locked(), "update", asked, force=force)

        @rule(commit=st.sampled_from(commits), force=forced)
        def update_after_a_push(self, commit, force):
            self.push(commit)
            self.update([], force)

        @rule(number=st.integers(0, 20), style=st.sampled_from(["merge", "diff3", "zdiff3"]), side=st.integers(0, 1))
        def merge(self, number, style, side):
            """Merges the lock with an earlier one, as if both had branched off the first. skills.toml stays."""
            ours = self.project_files()
            theirs = self.history[number % len(self.history)]
            locks = [files["skills.lock"] for files in (ours, self.history[0], theirs)]
            lock = merged_by_git(tmp_path / "merge", *locks, style)
            if "<<<<<<<" not in lock:
                return
            self.user.write({"skills.lock": lock})
            if not self.run("sync", choose_pin=lambda name, choices: side):
                self.user.write(ours)
            our_pins, _, their_pins = map(pins, locks)
            if ours["skills.toml"] == theirs["skills.toml"]:
                for name, pin in pins(self.user.read("skills.lock")).items():
                    assert pin in (our_pins.get(name), their_pins.get(name))

        @rule()
        def force_push_the_same_files(self):
            self.push(upstream.git("commit-tree", "main^{tree}", "-m", "Rewritten"))

        @rule(commit=st.sampled_from(commits))
        def push(self, commit):
            upstream.branch("main", commit)

        @rule(number=st.integers(0, 20))
        def check_out_earlier_files(self, number):
            self.user.write(self.history[number % len(self.history)])

        @rule(folder=folders, name=names, path=paths)
        def write(self, folder, name, path):
            text = skill(name, f"Mine, {next(serial)}.\n")[f"skills/{name}/SKILL.md"]
            self.user.write({f"{folder}/{name}/{path}": text})
            self.mine[(self.user.root / folder / name / path).resolve()] = text

        @rule(name=names, path=paths, method=st.sampled_from(["sync", "update", "remove"]), force=forced)
        def edit_before_a_command(self, name, path, method, force):
            self.write(AGENTS, name, path)
            arguments = [] if method == "sync" else [[name]]
            self.run_moving_only([name] if method == "update" else [], method, *arguments, force=force)

        @rule(folder=folders, name=names, path=paths)
        def delete(self, folder, name, path):
            self.user.write({f"{folder}/{name}/{path}": None})
            self.mine.pop((self.user.root / folder / name / path).resolve(), None)

        @rule(folder=folders, name=names, path=generated)
        def use_a_skill(self, folder, name, path):
            target = self.user.root / folder / name / path
            is_installed = (self.user.root / folder / name).is_dir() and target.resolve() == target
            if is_installed and not target.exists():
                text = f"Generated, {next(serial)}.\n"
                self.user.write({f"{folder}/{name}/{path}": text})
                self.generated.add(text)

        @rule()
        def rename_the_checkout(self):
            old = self.user.root
            self.user.root = old.rename(old.with_name(f"work-{next(serial)}"))
            for path in [path for path in self.mine if path.is_relative_to(old)]:
                self.mine[self.user.root / path.relative_to(old)] = self.mine.pop(path)

        @rule()
        def lose_the_receipts(self):
            for path in self.user.home.path.rglob("receipts.json"):
                path.unlink()

        @invariant()
        def what_using_a_skill_wrote_is_in_the_project_or_in_a_backup(self):
            places = [self.user.root, self.user.home.path / ".local/state/canarchy-skills/backups"]
            files = [file for place in places for name in (".env", "index.js", "out.log") for file in place.rglob(name)]
            assert self.generated <= {file.read_text() for file in files}

        @invariant()
        def the_users_bytes_are_in_place_or_in_a_reported_backup(self):
            assert {path: path.read_text() for path in self.mine if path.exists()} == self.mine

    limits = settings(
        max_examples=20,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=limits)
