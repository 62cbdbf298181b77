"""A snapshot becomes packages. Start at `packages`."""
