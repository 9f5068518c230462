"""Mixed graphs, and the one search that answers questions about them."""
