"""Git's config, read with no `git` executable.

`reader` gathers the `settings` from the files in Git's `locations` and from its `variables`, and `syntax` parses one
file. An `includeIf` condition is a pattern (`globs`) about the repository that a folder belongs to (`work_tree`).
`urls` picks the settings that apply to one address.
"""
