"""The benchmark that `scripts/benchmark` runs. `rows` says what is measured, and what it must reach."""
