"""The search index of a source, and the one ranking that `search`, `list` and the MCP tools share.

`indexing` makes `rows` of a source's skills, and `index` stores them. `words` splits text, and `table` stores which
skills have each word. `terms` looks a query up, and `ranking` orders the skills. `arrangement` then spreads
the first places over the sources. `copies` chooses among the skills that have one name in one source, `overlap` finds
similar descriptions for `status`, and `suggestions` matches skills with a project's dependencies.
"""
