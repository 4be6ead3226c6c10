"""What a function's body shows, kept for its callers."""
