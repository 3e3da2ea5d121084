"""Who speaks when: change detection, clustering, resegmentation, and the two engines.

`online.py` follows a stream and `offline.py` a whole recording. They have no I/O or clock.
"""
