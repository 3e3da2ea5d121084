"""Finds files and diarizes them, on this machine or on a cluster."""
