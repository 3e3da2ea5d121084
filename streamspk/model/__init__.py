"""The model file, and running it: from samples to cells, voiceprints and profiles."""
