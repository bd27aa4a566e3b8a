"""Whole databases: each table is drawn given its parents, by any of the generators."""
