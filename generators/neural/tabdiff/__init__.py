"""TabDiff (Shi et al., 2025): continuous diffusion for numbers and masked diffusion for labels, in one network."""
