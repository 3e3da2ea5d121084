"""Puts speakers on a transcript that a speech recogniser or a person has made.

Start at `transcript.read_transcript`. `subtitles` and `whisper` each keep one kind of file as it
is, `attribution` decides who says each word, and `passages` writes other formats.
"""
