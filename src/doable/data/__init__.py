"""Users' tables, read into clean columns."""
