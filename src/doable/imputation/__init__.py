"""Empty cells: those that do not apply, and the completion of the others under missing at random."""
