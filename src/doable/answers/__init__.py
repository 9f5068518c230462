"""What a question returns."""
