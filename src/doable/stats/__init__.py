"""Learners and intervals."""
