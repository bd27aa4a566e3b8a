"""What a table must satisfy: contracts, the privacy gate, fidelity, and the report on them."""
