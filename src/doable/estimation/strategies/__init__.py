"""Estimates under strategies: policies, and treatments that repeat, by sequentially doubly robust regression."""
