"""Reads media files, URLs and sound cards as 16 kHz mono samples.

Start at `media.read_chunks`. The audio passes through these modules, in order:

    containers   opens the source with FFmpeg
    decoding     turns its packets into blocks of floats, with silence for what is missing
    resampling   mixes the channels down, and resamples to 16 kHz
    lengths      checks afterwards that a file was not cut short

`devices` records from sound cards, `files` finds recordings in folders, `spans` cuts stretches
out of a long recording, and `clips` reads short ones whole.
"""
