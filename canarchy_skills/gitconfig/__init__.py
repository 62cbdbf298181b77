"""Git's config and repositories on this machine, read with no `git` executable.

`reader` gathers the `settings` from Git's files and variables, which `syntax` parses. An `includeIf` condition is a
pattern (`globs`) about the repository that a folder belongs to (`work_tree`). `repository` opens one safely.
"""
