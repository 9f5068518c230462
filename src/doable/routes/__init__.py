"""The public ways to answer a question."""
