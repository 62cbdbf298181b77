"""What holds for a kind of package that is added later."""

from importlib.util import find_spec, module_from_spec

from canarchy_skills.model import paths


def test_a_manifest_that_is_not_json_is_not_read_as_a_plugins(monkeypatch):
    """A plugin's manifest that cannot be parsed counts as a hook, so every such package would ask for consent."""
    monkeypatch.setattr(paths, "DEFINING_MANIFESTS", (*paths.DEFINING_MANIFESTS, "kit.yaml", "kit.json"))
    spec = find_spec("canarchy_skills.security.autorun")
    autorun = module_from_spec(spec)  # A copy, since it reads the manifests' names as it is imported.
    spec.loader.exec_module(autorun)
    configs = autorun.plugin_configs(["kit.yaml", "kit.json"], lambda path: b"name: kit")
    assert [config.path for config in configs] == ["kit.json"]
