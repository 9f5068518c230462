"""Probability expressions: their types, notation, rewriting and evaluation."""
