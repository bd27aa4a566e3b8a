"""The generators, the critic, and the model that wraps them with a codec."""
