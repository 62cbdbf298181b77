"""Every rule that turns a name into a skill.

`in_providers` follows providers and catalogs until only a source is left. `in_tree` picks the skill in that source.
Both leave it to `names` to say which of an index's rows a name means.
"""
