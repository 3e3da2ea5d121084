"""Finds turns in the index: by name, by example, and by recurring voice."""
