"""For people who write skills: `init`, `validate` and `pack`."""
