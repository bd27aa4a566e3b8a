"""Numbers, dates and booleans that are written as text: how a column spells them, and the way there and back."""
