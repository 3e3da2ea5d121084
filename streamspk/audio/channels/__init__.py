"""Makes one signal of a source's channels, by what they hold.

Start at `mixer.Mixer`. It asks, of each few seconds:

    copies       which channels are in phase, and can be averaged as one source
    speech       when each source has speech, how clearly, and which sources share a voice
    switching    which sources are to be heard at each moment
    programmes   and, of all the audio so far, which channels talk over each other throughout
"""
