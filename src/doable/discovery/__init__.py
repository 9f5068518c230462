"""Learning a graph from data. Inside, variables are numbers in the order of their names."""
