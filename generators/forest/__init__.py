"""ForestDiffusion (Jolicoeur-Martineau, Fatras and Kachman, 2024): a regressor per column and noise level."""
