"""The back ends, which turn each kind of source into snapshots. Nothing here knows a skill's format."""
