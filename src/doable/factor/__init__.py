"""Compiled kernels over discrete probability tables."""
