"""Experiments, plans, the store and scheduling, with one thin module per command."""
