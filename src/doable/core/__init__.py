"""Errors, names, states and the compiler: what every layer needs."""
