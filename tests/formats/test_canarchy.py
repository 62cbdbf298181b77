import hashlib

import pytest
import yaml

from tests.support import canarchy_manifest, digest, skill_md, write_files
from tests.support.work import assert_linear, count_calls

INVALID = "SKILL_MANIFEST_INVALID"
SECTIONS = {
    "skill": ["name", "summary", "description", "tags"],
    "provider": ["name", "kind"],
    "provenance": ["source_ref", "revision", "manifest_path"],
    "compatibility": ["canarchy"],
    "entry": ["path", "format"],
}
REQUIRED = ["schema_version", *SECTIONS, *(f"{section}.{key}" for section, keys in SECTIONS.items() for key in keys)]
OPTIONAL = {
    "skill.domains": ["j1939"],
    "skill.capabilities": ["comparison"],
    "provenance.version": "0.1.0",
    "provenance.published_at": "2026-03-01",
    "provenance.sha256": hashlib.sha256(b"Steps.\n").hexdigest(),
    "compatibility.mcp": False,
    "compatibility.platforms": ["linux", "macos", "windows"],
    "compatibility.python": ">=3.11",
    "inputs.requires_context": ["capture_files"],
    "inputs.accepted_artifacts": ["candump"],
    "outputs.expected_artifacts": ["summary"],
    "outputs.response_style": "structured_markdown",
    "examples": [{"prompt": "Compare these."}],
    "dependencies": ["can-triage"],
    "required_tools": ["j1939_compare"],
    "supported_capture_types": ["pcap"],
    "deprecation.deprecated": False,
    "deprecation.message": "Soon.",
    "deprecation.replacement": "other",
    "metadata": {"any": {"thing": ["goes"]}},
}


def manifest(changes):
    """A valid manifest with these dotted fields set, or with None removed."""
    fields = yaml.safe_load(canarchy_manifest("notes", ""))
    for path, value in changes.items():
        *sections, key = path.split(".")
        section = fields.setdefault(sections[0], {}) if sections else fields
        section[key] = value
        if value is None:
            del section[key]
    return yaml.safe_dump(fields, sort_keys=False)


def source(text):
    return {"notes.skill.yaml": text, "SKILL.md": "Steps.\n"}


@pytest.mark.parametrize("field", REQUIRED)
def test_no_required_field_is_guessed(sources, field):
    assert sources.codes_and_fields(source(manifest({field: None}))) == [(INVALID, field)]


@pytest.mark.parametrize("field", [*REQUIRED, *OPTIONAL])
def test_every_field_refuses_the_wrong_type(sources, field):
    wrong = [["nested"]] if field != "metadata" else "text"
    assert sources.codes_and_fields(source(manifest({field: wrong}))) == [(INVALID, field)]


def test_every_optional_field_is_reported(sources):
    shown = sources.show(source(manifest(OPTIONAL)))
    for field, value in OPTIONAL.items():
        found = shown.metadata
        for key in field.removeprefix("skill.").removeprefix("provenance.").split("."):
            found = found[key]
        assert found == value, field
    assert (shown.name, shown.publisher, shown.version, shown.format) == ("notes", "example-labs", "0.1.0", "canarchy")
    assert (list(shown.package.dependencies), shown.instructions, sources.warnings) == (["can-triage"], "Steps.\n", [])


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        ("schema_version", "canarchy.skill.v2", "SKILL_SCHEMA_UNSUPPORTED"),
        ("entry.format", "html", "SKILL_ENTRY_UNSUPPORTED"),
        ("provider.kind", "marketplace", INVALID),
        ("skill.summary", "  ", INVALID),
        ("skill.name", "a/b", INVALID),
        ("skill.name", "...", INVALID),
        ("skill.tags", "a, b", INVALID),
        ("skill.tags", ["a", None], INVALID),
        ("provenance.sha256", "abc123", INVALID),
        ("provenance.manifest_path", "../notes.skill.yaml", INVALID),
        ("compatibility.canarchy", "0.5 or newer", INVALID),
        ("compatibility.canarchy", ">=" + "9" * 5000, INVALID),
        ("compatibility.python", ">=three", INVALID),
        ("compatibility.mcp", "maybe", INVALID),
        *(("entry.path", path, INVALID) for path in ("absent.md", ".", "../SKILL.md", "/etc/hosts", "C:/SKILL.md")),
        *(("entry.path", path, INVALID) for path in ("docs\\SKILL.md", ".git/config", "a/../SKILL.md")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_value_has_its_code(sources, field, value, code):
    assert sources.codes_and_fields(source(manifest({field: value}))) == [(code, field)]


def test_all_faults_come_at_once_with_their_lines(sources):
    text = manifest({"skill.summary": None, "provider.kind": "shop", "entry.path": "absent.md", "entry.format": "html"})
    assert [(fault.code, *fault.detail.values()) for fault in sources.faults(source(text))] == [
        (INVALID, "notes.skill.yaml", "skill.summary", 2),
        (INVALID, "notes.skill.yaml", "provider.kind", 9),
        (INVALID, "notes.skill.yaml", "entry.path", 17),
        ("SKILL_ENTRY_UNSUPPORTED", "notes.skill.yaml", "entry.format", 18),
    ]


def test_another_schema_is_not_judged_by_this_ones_fields(sources):
    text = manifest({"schema_version": "canarchy.skill.v2", "provider": None, "entry.path": "absent.md"})
    assert sources.codes_and_fields(source(text)) == [("SKILL_SCHEMA_UNSUPPORTED", "schema_version")]


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("", 1, "not a mapping"),
        ("- a\n", 1, "not a mapping"),
        ("skill:\n\tname: a\n", 2, "indented with a tab"),
        ("skill:\xa0a\nentry: b\n", 2, "no-break space"),
        ("skill: a\nskill: b\n", 2, "given twice"),
        ("skill: a\n---\nentry: b\n", 3, "second YAML document"),
        ("skill: a\nentry: \x1b\n", 2, "not valid YAML"),
        ("skill: a\nentry: é\n".encode("cp1252"), 2, "not UTF-8"),
        ("skill: a\n".encode("utf-16"), 1, "not UTF-8"),
    ],
)
def test_an_unreadable_manifest_says_where_and_is_not_rescued_by_its_entry(sources, text, line, says):
    [fault] = sources.faults({"notes.skill.yaml": text, "SKILL.md": skill_md("notes")})
    assert (fault.code, fault.detail["line"]) == (INVALID, line)
    assert says in fault.message


def test_text_reads_as_typed(sources):
    text = manifest({"provenance.version": "VERSION", "provenance.published_at": "DATE", "skill.tags": ["TAG"]})
    for old, new in {"4f2a9c1": "0123456", "VERSION": "1.10", "DATE": "2026-03-01", "TAG": "no"}.items():
        text = text.replace(old, new)
    metadata = sources.show(source(text)).metadata
    expected = {"revision": "0123456", "version": "1.10", "published_at": "2026-03-01", "tags": ["no"]}
    assert {key: metadata[key] for key in expected} == expected


def test_anchors_and_merges_are_followed(sources):
    text = manifest({"provider": None}) + "metadata: {base: &base {name: labs, kind: shop}}\n"
    assert sources.show(source(text + "provider: {<<: *base, kind: repository}\n")).publisher == "labs"


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"dependancies": ["a"]}, "dependancies is not a known field, and is ignored. Did you mean dependencies?"),
        ({"skill.colour": "red"}, "skill.colour is not a known field"),
        ({"deprecation": True}, "notes is deprecated."),
        ({"deprecation": "Too slow."}, "notes is deprecated. Too slow."),
        ({"deprecation.replacement": "minutes"}, "notes is deprecated. Use minutes instead."),
        ({"compatibility.python": "<3"}, "notes needs python <3"),
        ({"compatibility.platforms": ["plan9"]}, "notes declares the platforms plan9"),
    ],
)
def test_what_only_warns(sources, changes, warning):
    sources.show(source(manifest(changes)))
    [given] = sources.warnings
    assert warning in given


def test_a_declared_hash_is_checked_against_the_entry(sources):
    right = OPTIONAL["provenance.sha256"]
    sources.show(source(manifest({"provenance.sha256": right.upper()})))
    [fault] = sources.faults(source(manifest({"provenance.sha256": "0" * 64})))
    assert fault.code == "SKILL_INTEGRITY_MISMATCH"
    assert right in fault.hint


def test_the_declared_revision_is_reported_and_not_trusted(sources):
    files = source(manifest({}))
    shown = sources.show(files)
    assert (shown.metadata["revision"], shown.revision) == ("4f2a9c1", f"sha256:{digest(files)}")


@pytest.mark.parametrize("name", ["skill.yaml", "skill.yml", "notes.skill.yml", "Notes.SKILL.YAML"])
def test_each_name_for_a_manifest_is_found(sources, name):
    assert sources.show({name: manifest({}), "SKILL.md": skill_md("other")}).format == "canarchy"


def test_a_plain_skill_yaml_is_ours_by_its_sections(sources):
    files = {"skill.yaml": manifest({"schema_version": None}), "SKILL.md": skill_md("notes")}
    assert sources.codes_and_fields(files) == [(INVALID, "schema_version")]


def at(path, entry, name="a"):
    return {path: canarchy_manifest(name, "", provenance={"manifest_path": path}, entry={"path": entry})}


@pytest.mark.parametrize(
    ("manifests", "others", "subpath", "delivered"),
    [
        pytest.param(
            at("a/a.skill.yaml", "a/docs/guide.md"),
            ["a/docs/guide.md", "a/run.sh", "README.md"],
            "a",
            {"a.skill.yaml": "a/a.skill.yaml", "docs/guide.md": "a/docs/guide.md", "run.sh": "a/run.sh"},
            id="the manifest's folder holds the entry",
        ),
        pytest.param(
            at("meta/a.skill.yaml", "a/SKILL.md"),
            ["a/SKILL.md", "a/more/x.md", "meta/other.txt"],
            "meta/a.skill.yaml",
            {"a.skill.yaml": "meta/a.skill.yaml", "SKILL.md": "a/SKILL.md", "more/x.md": "a/more/x.md"},
            id="the entry is elsewhere",
        ),
        pytest.param(
            at("a.skill.yaml", "a/SKILL.md") | at("b.skill.yaml", "b/SKILL.md", "b"),
            ["a/SKILL.md", "a/x.md", "b/SKILL.md"],
            "a.skill.yaml",
            {"a.skill.yaml": "a.skill.yaml", "SKILL.md": "a/SKILL.md", "x.md": "a/x.md"},
            id="sibling manifests, a folder each",
        ),
        pytest.param(
            at("all/a.skill.yaml", "all/a.md") | at("all/b.skill.yaml", "all/b.md", "b"),
            ["all/a.md", "all/b.md", "all/x.md"],
            "all/a.skill.yaml",
            {"a.skill.yaml": "all/a.skill.yaml", "a.md": "all/a.md"},
            id="everything in one folder",
        ),
        pytest.param(
            at("one/a.skill.yaml", "docs/a.md") | at("two/b.skill.yaml", "docs/b.md", "b"),
            ["docs/a.md", "docs/b.md"],
            "one/a.skill.yaml",
            {"a.skill.yaml": "one/a.skill.yaml", "a.md": "docs/a.md"},
            id="entries share a folder",
        ),
        pytest.param(
            at("one/a.skill.yaml", "two/a.md") | at("two/b.skill.yaml", "b/SKILL.md", "b"),
            ["two/a.md", "b/SKILL.md"],
            "one/a.skill.yaml",
            {"a.skill.yaml": "one/a.skill.yaml", "a.md": "two/a.md"},
            id="the entry is beside another manifest",
        ),
        pytest.param(
            {"vendor/a/a.skill.yaml": canarchy_manifest("a", "skills/a")},
            ["vendor/a/SKILL.md", "skills/a/SKILL.md"],
            "vendor/a",
            {"a.skill.yaml": "vendor/a/a.skill.yaml", "SKILL.md": "vendor/a/SKILL.md"},
            id="a moved copy keeps its own entry",
        ),
        pytest.param(
            {"meta/a.skill.yaml": canarchy_manifest("a", "skills/a")},
            ["skills/a/SKILL.md"],
            "meta/a.skill.yaml",
            {"a.skill.yaml": "meta/a.skill.yaml", "SKILL.md": "skills/a/SKILL.md"},
            id="a manifest moved alone counts from the root",
        ),
    ],
)
def test_which_files_are_the_skill(sources, manifests, others, subpath, delivered):
    files = manifests | {path: f"This is {path}.\n" for path in others}
    shown = sources.show(files, subpath)
    assert shown.sha256 == digest({inside: files[path] for inside, path in delivered.items()})
    assert shown.package.subpath == subpath
    assert sources.library.fetch(shown.pin).sha256 == shown.sha256


def test_the_work_for_shared_folders_grows_with_the_number_of_manifests(sources):
    def calls_for(size):
        files = {f"{n}/SKILL.md": "Steps.\n" for n in range(size)}
        for n in range(size):
            files |= at(f"meta/{n}.skill.yaml", f"{n}/SKILL.md", f"skill-{n}")
        source = str(sources.write(files))
        search, calls = count_calls(lambda: sources.library.search(provider=source, limit=size))
        assert search.count == size
        return calls

    assert_linear(calls_for)


def test_the_attribute_file_that_macos_leaves_is_no_manifest(sources):
    assert sources.show(source(manifest({})) | {"._notes.skill.yaml": b"\0\5\26\7"}).package.subpath == "."


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("0.5.0", "0.5.0", "0.5.1"),
        ("=v0.5.0", "0.5.0", "0.5.1"),
        ("0.5", "0.5.9", "0.6.0"),
        ("0.5.x", "0.5.9", "0.6.0"),
        ("^0.5.0", "0.5.9", "0.6.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^1.2", "1.9.0", "2.0.0"),
        ("^1.0.0-beta.2", "1.0.0", "1.0.0b1"),
        ("~0.5.2", "0.5.9", "0.5.1"),
        ("~1", "1.9.0", "2.0.0"),
        (">=0.5.0 <1.0", "0.9.0", "1.0.0"),
        (">= 0.5.0, < 1", "0.9.0", "1.0.0"),
        ("0.5 - 0.9", "0.9.7", "0.10.0"),
        ("^0.5 || >=2", "2.1.0", "1.0.0"),
        ("===1.x.3 || 7", "7.1", "1.0.3"),
        ("^1.2+", "1.9.0", "2.0.0"),
    ],
)
def test_a_range_warns_only_when_the_installed_canarchy_is_outside_it(home, tmp_path, text, inside, outside):
    write_files(home.cwd / "notes", source(manifest({"compatibility.canarchy": text})))
    for version, warnings in ((inside, []), (outside, [f"notes needs canarchy {text}, and this is {outside}."])):
        installed = {"canarchy.py": "", "canarchy-0.dist-info/METADATA": f"Name: canarchy\nVersion: {version}\n"}
        site = write_files(tmp_path / version, installed)
        assert home.ok("fetch", "./notes", env={"PYTHONPATH": site}).warnings == warnings


def test_without_canarchy_only_a_range_that_asks_for_more_than_the_specification_warns(sources):
    for text in (">=0.5.0", "^0.5.0", "*", ">=99"):
        sources.show(source(manifest({"compatibility.canarchy": text})))
    assert sources.warnings == ["notes needs canarchy >=99, and none is installed in this Python environment."]


def test_a_dependency_may_be_a_mapping_with_a_name(sources):
    written = ["a", {"name": "b", "version": ">=1"}]
    shown = sources.show(source(manifest({"dependencies": written})))
    assert (shown.package.dependencies, shown.metadata["dependencies"], sources.warnings) == (["a", "b"], written, [])
    assert sources.codes_and_fields(source(manifest({"dependencies": [{"version": "1"}]}))) == [
        (INVALID, "dependencies.0.name")
    ]


def test_show_prints_compatibility_and_required_tools(home):
    changes = {"compatibility.mcp": False, "required_tools": ["compare", {"name": "summary"}]}
    write_files(home.cwd / "notes", source(manifest(changes)))
    text = " ".join(home.run("show", "./notes").stdout.split())
    assert "compatibility canarchy >=0.5.0; mcp no tools compare, summary" in text
