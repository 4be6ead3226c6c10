"""What mypy calls."""
