"""`cache list`, `cache verify` and `cache prune`, each in the module of its name."""
