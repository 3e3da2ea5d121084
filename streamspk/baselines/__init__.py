"""The papers' other speaker recognition systems, and the utterance classifier."""
