"""Plugins and the marketplaces that list them.

`finder` says which plugins a tree has. `rows` describes them for an index, and `selection` chooses the files of one
that is being fetched. `own` says which plugins a skill is a member of.
"""
