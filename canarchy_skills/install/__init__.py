"""Copies of skills on disk. A `Copy` is what a folder should contain, and `comparison` says how a folder differs.

| Copy | Policy | An edit | A missing file | A changed mode | Generated files |
|---|---|---|---|---|---|
| an agent's folder | `plan`, then `journal` | is a conflict | is repaired | is repaired | move to the new folder |
| `load --into` | `writable.keeping_edits` | stays, or is renamed | is repaired | stays | stay |
| `fetch --to` | `writable.refusing_edits` | is a conflict | is completed | is a conflict | stay |
"""
