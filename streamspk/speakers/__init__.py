"""Enrolling, identifying, renaming and erasing speakers, and switching the model."""
