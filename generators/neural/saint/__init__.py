"""SAINT (Somepalli et al., 2021): a predictor, and a masked-cell generator on the same network."""
