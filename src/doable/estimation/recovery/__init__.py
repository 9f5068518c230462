"""Estimates from a selected sample, or from a table whose gaps have causes in the diagram."""
