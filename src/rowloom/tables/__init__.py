"""What a table is: its schema, its people, and the codecs between typed columns and protected numbers."""
