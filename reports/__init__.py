"""From a table of results to tables for people. No torch, no Ray."""
