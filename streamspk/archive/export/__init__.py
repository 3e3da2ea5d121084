"""Writes the index out as label files or as a review site."""
