"""Notices a URL that gives the same audio on each connection: a file that states no length."""

import zlib
from array import array
from collections.abc import Iterable, Iterator

from streamspk.audio.decoding import Block

_MAX_BLOCKS = 1 << 19  # a day of live audio, in 2 MB


class Repeats:
    """Compares each connection's audio with that of the one before, from its start."""

    def __init__(self) -> None:
        self.is_repeat = False  # whether the latest connection has brought only what was known
        self._checksums = array("I")

    def new_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """A connection's blocks, without those with which the one before began too.

        Silence at the start is passed on, since it shows nothing.
        """
        self.is_repeat = False
        has_sound = False
        has_news = False
        count = 0
        for block in blocks:
            has_sound = has_sound or bool(block.samples.any())
            if has_sound and count < _MAX_BLOCKS:
                checksum = zlib.crc32(block.samples.tobytes())
                has_news = has_news or self._checksums[count : count + 1].tolist() != [checksum]
                self.is_repeat = not has_news
                if has_news:
                    self._checksums[count:] = array("I", [checksum])
                count += 1
            if not self.is_repeat:
                yield block
