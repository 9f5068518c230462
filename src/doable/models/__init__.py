"""Fully specified causal models."""
