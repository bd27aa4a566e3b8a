"""Keys and direct identifiers: finding them, and making new ones in their place."""

from rowloom.tables.identifiers.replacement import Replacement

__all__ = ["Replacement"]
