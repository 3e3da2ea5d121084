"""Fits the calibrations and the decision, on hard trials made of people's speech."""
