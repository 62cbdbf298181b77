"""Writing to disk safely, and reading and writing archives."""
