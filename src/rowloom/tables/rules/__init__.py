"""Business rules: their language, finding them in a table, and making generated rows obey them."""
