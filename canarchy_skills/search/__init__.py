"""The search index of a source, and the one ranking that `search`, `list` and the MCP tools share.

`indexing` makes `rows` of a source's skills, and `index` stores them. `words` splits text, and `table` stores which
skills have each word. `terms` looks a query up, and `ranking` orders the skills. `copies` chooses among the skills
that have one name.
"""
