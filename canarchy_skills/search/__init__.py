"""Which skills a source has, and which of them a name means."""
