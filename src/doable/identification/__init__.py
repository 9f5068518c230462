"""Turning a causal question into a formula, or finding why there is none."""
