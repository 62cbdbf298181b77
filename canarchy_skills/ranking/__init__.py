"""The one ranking of `search`, `list` and the MCP tools. It knows texts and numbers, and nothing of sources.

`words` splits text, `building` counts it, and `table` stores which skills have each word. `terms` looks a query up,
`spelling` mends it, and `scoring` orders the skills.
"""
