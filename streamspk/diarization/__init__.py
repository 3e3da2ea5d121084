"""Who speaks when: change detection, clustering, resegmentation, and the two engines.

`online.py` follows a stream and `offline.py` a whole recording. Neither has I/O, a clock or a thread.
"""
