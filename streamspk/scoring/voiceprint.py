"""The voiceprint: what is known of a voice, as a sum over its speech.

Adding two voiceprints pools their speech. The numbers are one row of float32, as it is stored:

    embedding net's part | verifier's part, if there is one | ASM's part

Each part is: seconds of speech, how many of those were narrow-band, and a vector. Only this module
knows that order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats

_SECONDS = 0
_NARROWBAND_S = 1
_VECTOR = 2
_FLOAT_BYTES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """One model's share of a voiceprint. `values` has any leading axes; the fields are views."""

    values: Floats

    @classmethod
    def of(cls, seconds: Any, narrowband_s: Any, vector: Floats) -> Part:
        values = np.empty((*vector.shape[:-1], _VECTOR + vector.shape[-1]), np.float32)
        values[..., _SECONDS] = seconds
        values[..., _NARROWBAND_S] = narrowband_s
        values[..., _VECTOR:] = vector
        return cls(values)

    @classmethod
    def zeros(cls, dimensions: int, *shape: int) -> Part:
        return cls(np.zeros((*shape, _VECTOR + dimensions), np.float32))

    @property
    def seconds(self) -> Floats:
        return self.values[..., _SECONDS]

    @property
    def narrowband_s(self) -> Floats:
        return self.values[..., _NARROWBAND_S]

    @property
    def vector(self) -> Floats:
        return self.values[..., _VECTOR:]


# The same fields for compiled loops, which take one row of a part's `values`.


@numba.njit(cache=True, inline="always")
def seconds_of(part: Floats) -> float:
    return part[_SECONDS]  # type: ignore[no-any-return]


@numba.njit(cache=True, inline="always")
def narrowband_s_of(part: Floats) -> float:
    return part[_NARROWBAND_S]  # type: ignore[no-any-return]


@numba.njit(cache=True, fastmath=True)
def dot(a: Floats, b: Floats) -> float:
    """The dot product of two parts' vectors."""
    total = np.float32(0)
    for d in range(_VECTOR, len(a)):
        total += a[np.uint64(d)] * b[np.uint64(d)]  # unsigned indices let this vectorise
    return total  # type: ignore[return-value]


class Layout:
    """The sizes of one recogniser's three vectors. `verifier_dim` is 0 without a verifier."""

    def __init__(self, embedding_dim: int, verifier_dim: int, statistics_dim: int) -> None:
        verifier_start = _VECTOR + embedding_dim
        asm_start = verifier_start + (_VECTOR + verifier_dim if verifier_dim else 0)
        self.width = asm_start + _VECTOR + statistics_dim
        self.stored_bytes = _FLOAT_BYTES * self.width
        self.embeddings_bytes = _FLOAT_BYTES * asm_start  # those before the ASM's part
        self._embedding = slice(0, verifier_start)
        self._verifier = slice(verifier_start, asm_start)
        self._asm = slice(asm_start, self.width)


@dataclass(frozen=True, slots=True, eq=False)
class Voiceprint:
    """One voiceprint or, if `values` has leading axes, an array of them."""

    layout: Layout
    values: Floats

    @classmethod
    def of(
        cls, layout: Layout, embedding: Part, verifier: Part | None, statistics: Floats
    ) -> Voiceprint:
        """One voiceprint. The ASM's statistics are of the same speech as the embedding."""
        verified = () if verifier is None else (verifier.values,)
        parts = (embedding.values, *verified, embedding.values[:_VECTOR], statistics)
        return cls(layout, np.concatenate(parts))

    @classmethod
    def stack(cls, layout: Layout, voiceprints: Iterable[Voiceprint]) -> Voiceprint:
        """Voiceprints, or equal arrays of them, along a new first axis. There may be none."""
        rows = [voiceprint.values for voiceprint in voiceprints]
        return cls(layout, np.array(rows) if rows else np.zeros((0, layout.width), np.float32))

    @classmethod
    def from_bytes(cls, layout: Layout, stored: Sequence[bytes]) -> Voiceprint:
        """An array of at least one. Cut to `layout.embeddings_bytes`, they lack the ASM's part."""
        values = np.frombuffer(bytearray().join(stored), np.float32)
        return cls(layout, values.reshape(len(stored), -1))

    def to_bytes(self) -> bytes:
        return self.values.tobytes()

    @property
    def embedding(self) -> Part:
        return Part(self.values[..., self.layout._embedding])

    @property
    def verifier(self) -> Part:
        return Part(self.values[..., self.layout._verifier])

    @property
    def asm(self) -> Part:
        """Its vector is the statistics that `streamspk.asm.statistics` describes."""
        return Part(self.values[..., self.layout._asm])

    @property
    def seconds(self) -> Floats:
        return self.values[..., _SECONDS]

    @property
    def narrowband_share(self) -> Floats:
        return self.values[..., _NARROWBAND_S] / self.seconds

    @property
    def is_narrowband(self) -> NDArray[np.bool_]:
        """Whether most of the speech came down a telephone line."""
        return np.asarray(2 * self.values[..., _NARROWBAND_S] > self.seconds)

    def without_asm(self) -> Voiceprint:
        """A copy of the embeddings alone, which is a tenth of the size or less."""
        return Voiceprint(self.layout, self.values[..., : self.layout._asm.start].copy())

    def without_verifier(self, layout: Layout) -> Voiceprint:
        """The voiceprint that the model alone makes. `layout` is that recogniser's."""
        return Voiceprint(layout, np.concatenate((self.embedding.values, self.asm.values), axis=-1))

    def sum(self, axis: int | tuple[int, ...] = 0) -> Voiceprint:
        return Voiceprint(self.layout, self.values.sum(axis))

    def weighted(self, weights: NDArray[Any]) -> Voiceprint:
        """For each row of weights, the weighted sum of these voiceprints."""
        return Voiceprint(self.layout, weights.astype(np.float32) @ self.values)

    def __add__(self, other: Voiceprint) -> Voiceprint:
        return Voiceprint(self.layout, self.values + other.values)

    def __mul__(self, weight: Any) -> Voiceprint:
        return Voiceprint(self.layout, self.values * np.float32(weight))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voiceprint) and np.array_equal(self.values, other.values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Voiceprint]:
        return (Voiceprint(self.layout, row) for row in self.values)

    def __getitem__(self, index: Any) -> Voiceprint:
        """Indexes the leading axes. `voiceprint[None]` is an array of one."""
        return Voiceprint(self.layout, self.values[index])


class Profile(NamedTuple):
    """An enrolled speaker: a voiceprint for each kind of channel."""

    wideband: Voiceprint
    telephone: Voiceprint

    @classmethod
    def from_bytes(cls, layout: Layout, stored: bytes) -> Profile:
        half = len(stored) // 2
        return cls(*Voiceprint.from_bytes(layout, [stored[:half], stored[half:]]))

    def to_bytes(self) -> bytes:
        return self.wideband.to_bytes() + self.telephone.to_bytes()
