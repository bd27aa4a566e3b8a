"""The generators that need the `neural` extra, and what they share: one training loop, tensors and stored weights."""
