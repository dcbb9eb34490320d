"""A packed T5 over transformers' own weights: forward, backward, optimiser and greedy decoder."""
