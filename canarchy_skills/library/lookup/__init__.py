"""Every rule that turns a reference into a skill.

`in_providers` follows providers and catalogs until only a source is left, `resolve` finds that source's snapshot, and
`in_tree` picks the skill there. `names` says which of an index's rows a name means. A fetch takes these steps for many
references at once, and `locate` takes them for one, to return its candidates.
"""
