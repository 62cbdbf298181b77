"""One file's `[policy]`: reading it, and the refusals that name its rules."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from canarchy_skills.disk.files import absolute
from canarchy_skills.disk.toml import Key, TomlFile
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.limits import MIB
from canarchy_skills.security.patterns import Pattern

KeyKind = Literal["certificate", "allowed_signers"]

_VERSION = 1
_KEY_KINDS: tuple[KeyKind, ...] = ("certificate", "allowed_signers")
_LARGEST_KEY_FILE = 16 * MIB


class SignedRule(NamedTuple):
    """The skills of the sources that match `pattern` must be signed by one of `keys`."""

    file: Path
    pattern: Pattern
    kind: KeyKind
    key_file: Path
    keys: bytes

    def refusal(self, pin: str, reason: str, hint: str = "") -> SkillError:
        rule = f'signed "{self.pattern.text}"'
        message = f"{pin} is refused by the rule {rule} in {self.file}: {reason}."
        usual_hint = f"Use a revision that is signed by a key in {self.key_file}, or ask whoever keeps that policy."
        return _denied_error(message, hint or usual_hint, self.file, rule, pin)


class Table(NamedTuple):
    file: Path
    allow: Sequence[Pattern] | None
    """None allows every source, and an empty list allows none."""
    deny: Sequence[Pattern]
    signed: Sequence[SignedRule]

    def check_not_denied(self, address: str, reached_from: str | None = None) -> None:
        for pattern in self.deny:
            if pattern.may_mean(address):
                rule = f'deny "{pattern.text}"'
                subject = f"{reached_from} leads to {address}, which" if reached_from else address
                message = f"{subject} is refused by the rule {rule} in {self.file}."
                hint = "Use a skill from another source, or ask whoever keeps that policy."
                raise _denied_error(message, hint, self.file, rule, reached_from or address)

    def check_allowed(self, address: str) -> None:
        if self.allow is None or any(pattern.surely_means(address) for pattern in self.allow):
            return
        message = f"{address} is refused by the rule allow in {self.file}, which does not list it."
        allowed = ", ".join(pattern.text for pattern in self.allow) or "only the starter skills and a project's own"
        hint = f"It allows {allowed}. For another source, ask whoever keeps that policy."
        raise _denied_error(message, hint, self.file, "allow", address)


def read_file(path: Path) -> Table:
    """Reads the config, or the file that CANARCHY_SKILLS_POLICY names. It must have the table."""
    if not path.is_file():
        hint = "Restore it, or correct CANARCHY_SKILLS_POLICY. Until then, no skill can be used."
        raise SkillError(Code.CONFIG_INVALID, f"The policy {path} is missing, or is no file.", hint, path=str(path))
    file = TomlFile.read(path)
    file.check_version(_VERSION)
    for key in ("allow", "deny", "signed"):
        if key in file.values:
            raise file.invalid(f"{key} is outside the [policy] table", key, hint="Put it under a [policy] line.")
    if "policy" not in file.values:
        raise file.invalid("there is no [policy] table", hint="Add one. An empty one allows every source.")
    return _read(file, None)


def read_manifest(path: Path, project_root: Path | None) -> Table | None:
    """Reads a `skills.toml`. A project's may be a stranger's, so its keys must be inside `project_root`."""
    file = TomlFile.read(path)
    return _read(file, project_root) if "policy" in file.values else None


def _read(file: TomlFile, project_root: Path | None) -> Table:
    table = file.get(file.values, "policy", dict, {})
    file.check_keys(table, ("allow", "deny", "signed"), "policy")
    allow = _patterns(file, table, "allow") if "allow" in table else None
    signed = []
    rules = table.get("signed", [])
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        hint = "Start each rule with [[policy.signed]], in two pairs of brackets."
        raise file.invalid("signed must be a list of tables", "policy", "signed", hint=hint)
    for number, rule in enumerate(rules):
        signed += _signed_rules(file, rule, number, project_root)
    return Table(file.path, allow, _patterns(file, table, "deny"), signed)


def _patterns(file: TomlFile, table: Mapping[str, Any], key: str) -> list[Pattern]:
    return [_pattern(file, text, "policy", key) for text in file.texts(table, key, "policy")]


def _pattern(file: TomlFile, text: str, *keys: Key) -> Pattern:
    try:
        return Pattern.parse(text, file.path.parent)
    except ValueError:
        hint = "Write github:OWNER/*, https://HOST/PATH or ./FOLDER, with no skill or revision after it."
        raise file.invalid(f"{text!r} is not a pattern of sources", *keys, hint=hint) from None


def _signed_rules(file: TomlFile, rule: Mapping[str, Any], number: int, project_root: Path | None) -> list[SignedRule]:
    """Reads one `[[policy.signed]]`. One with both kinds of key asks for both signatures."""
    file.check_keys(rule, ("source", *_KEY_KINDS), number)
    kinds = [kind for kind in _KEY_KINDS if kind in rule]
    if "source" not in rule or not kinds:
        raise file.invalid("a signed rule needs a source, and a certificate or allowed_signers", number)
    pattern = _pattern(file, file.get(rule, "source", str, "", number), number, "source")
    rules = []
    for kind in kinds:
        written = file.get(rule, kind, str, "", number)
        path = absolute(file.path.parent / os.path.expanduser(written.replace("\0", "")))
        if project_root and not Path(os.path.realpath(path)).is_relative_to(project_root):
            hint = "Keep a project's keys in the project, or move the rule to your config."
            raise file.invalid(f"{written} is outside the project", number, kind, hint=hint)
        if not path.is_file() or path.stat().st_size > _LARGEST_KEY_FILE:
            hint = "Correct the path, which counts from the folder of this file."
            raise file.invalid(f"{path} is missing, or is no file of keys", number, kind, hint=hint)
        rules.append(SignedRule(file.path, pattern, kind, path, path.read_bytes()))
    return rules


def _denied_error(message: str, hint: str, file: Path, rule: str, source: str) -> SkillError:
    return SkillError(Code.POLICY_DENIED, message, hint, rule=redact(rule), path=str(file), source=redact(source))
