"""Copies of skills on disk. `comparison` reads a folder and `writer` writes one, for every kind of copy.

| Copy | Policy | An edit | A missing file or a wrong mode | Generated files |
|---|---|---|---|---|
| an agent's folder | `plan`, then `journal` | is a conflict | is repaired | move to the new folder |
| `load --into` | `copies.keeping_edits` | stays, or is renamed | is repaired | stay |
| `fetch --to` | `copies.refusing_edits` | is a conflict | is a conflict, but part of a copy is completed | stay |
"""
