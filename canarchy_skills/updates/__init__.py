"""Where a pin moves, what that changes, and what the user must agree to. Nothing here knows of a project."""
