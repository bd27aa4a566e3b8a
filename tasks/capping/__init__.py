"""A sample of people stands in for tables that are too large to learn whole. Each comes with all of their rows."""
