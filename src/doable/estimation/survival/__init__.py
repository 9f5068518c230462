"""Times to an event, with one row for each unit."""
