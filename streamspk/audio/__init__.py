"""Reads media files, URLs and sound cards as 16 kHz mono samples.

Start at `media.read_chunks`. The audio passes through these modules, in order:

    input/       gives a source's bytes, and cuts them into parts where the coding changes
    opening      opens each part with FFmpeg, through `containers`
    decoding     turns a track's packets into floats, placed in time by its `clock`
    tracks       lays all tracks side by side, as blocks of channels
    channels/    mixes those down by what they hold, and `resampling` makes them 16 kHz
    lengths      checks afterwards that a file was not cut short, and notes it in `damage`

`devices` and `recorder` record from sound cards, `files` finds recordings in folders, `spans` cuts
stretches out of a long recording, and `clips` reads short ones whole.
"""
