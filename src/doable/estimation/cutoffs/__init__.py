"""The effect at a cut-off in a score: regression discontinuity."""
