"""Differences in differences: the effect on the treated under parallel trends."""
