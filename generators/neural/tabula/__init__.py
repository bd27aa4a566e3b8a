"""Tabula (Zhao, Birke and Chen, 2023): a small GPT-2 with random initial weights that learns rows as sentences."""
