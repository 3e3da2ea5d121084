"""Voiceprints, their calibrated comparison, and the decision on a name."""
