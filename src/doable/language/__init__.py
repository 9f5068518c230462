"""Diagrams and questions as text."""
