"""Safe reads and writes of files, locks, TOML files and archives."""
