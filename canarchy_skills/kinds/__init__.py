"""The kinds of package that claim no folder. Each is loaded by its name in `KIND_MANIFESTS`, and nothing imports it."""
