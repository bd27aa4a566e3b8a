"""Tables that refer to each other: their keys, who owns each row, and how to reach one table from another."""
