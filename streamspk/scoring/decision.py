"""The one decision on a name: for live turns, stored turns, single clips and evaluation.

It imports nothing heavy, so that commands which only read the index start without NumPy.
"""

from dataclasses import dataclass

LEAST_CONFIDENCE = 0.8  # the default of the setting `least_confidence`
CANDIDATES = 3


def decide(
    posterior: float, stranger: float, membership: float, least_confidence: float
) -> tuple[bool, float]:
    """Whether a turn gets its voice's best name, and the probability that this answer is right.

    `posterior` is the probability that the voice is that speaker, `stranger` that it is nobody
    enrolled, and `membership` that the turn belongs to the voice.
    """
    confidence = membership * posterior
    if posterior > 0 and confidence >= least_confidence:
        return True, confidence
    return False, 1 - membership * (1 - stranger)


@dataclass(frozen=True, slots=True)
class Match:
    """An enrolled speaker, and the probability that the speech is theirs."""

    speaker_id: int
    speaker: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Naming:
    """Who a turn is. `confidence` is the probability that `speaker` is right, None included."""

    speaker_id: int | None
    speaker: str | None
    confidence: float
    llr: float
    candidates: tuple[Match, ...]


@dataclass(frozen=True, slots=True)
class VoiceMatch:
    """How a whole voice fits the enrolled speakers."""

    candidates: tuple[Match, ...] = ()  # best first
    stranger: float = 1.0  # the probability that it is nobody enrolled
    llr: float = 0.0  # of the best candidate

    def naming(self, least_confidence: float, membership: float = 1.0) -> Naming:
        """Names a turn that belongs to this voice with probability `membership`."""
        posterior = self.candidates[0].confidence if self.candidates else 0.0
        is_named, confidence = decide(posterior, self.stranger, membership, least_confidence)
        candidates = tuple(
            Match(match.speaker_id, match.speaker, membership * match.confidence)
            for match in self.candidates
        )
        if not is_named:
            return Naming(None, None, confidence, self.llr, candidates)
        best = candidates[0]
        return Naming(best.speaker_id, best.speaker, confidence, self.llr, candidates)
