"""Compares today's JSON with a release's. Keys may be added, and sentences for a person may be reworded."""

import json

_SENTENCES = ("message", "hint", "warnings", "notes")


def without_additions(now, then):
    """Leaves out the keys that the release did not print, at any depth."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def without_wording(value, key=None):
    """Keeps how many sentences there are, and where."""
    if isinstance(value, dict):
        return {key: without_wording(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_wording(item, key) for item in value]
    return "<sentence>" if key in _SENTENCES and isinstance(value, str) and value else value


def assert_same_values(output, recorded):
    """Both are lists from `Scenario.run`. They are compared as text, so that the order of keys counts."""
    for now, then in zip(output, recorded, strict=True):
        actual = json.dumps(without_wording(without_additions(now, then)), indent=1)
        assert actual == json.dumps(without_wording(then), indent=1), then["run"]
