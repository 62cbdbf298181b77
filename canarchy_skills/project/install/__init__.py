"""Makes the agents' folders and the project's files match a resolution: `installation`, `proposal`, then `commit`."""
