"""Text becomes a `Reference`, and a fetch makes that a `Pin`."""
