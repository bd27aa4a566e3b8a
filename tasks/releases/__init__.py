"""What has passed the gate: keeping it, publishing it, moving champions, and letting it go."""
