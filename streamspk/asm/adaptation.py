"""A speaker's ASM, by rounds of decoding and mean-only MAP (Tsao et al., section 3.1)."""

from collections.abc import Sequence

from streamspk.arrays import Floats
from streamspk.asm.baum_welch import Counts, count
from streamspk.asm.gmm import RELEVANCE, map_adapted
from streamspk.asm.hmm import Asm

ROUNDS = 1  # further rounds fit the enrollment better, and recognise no better


def adapt(
    background: Asm,
    utterances: Sequence[Floats],
    rounds: int = ROUNDS,
    relevance: float = RELEVANCE,
    bigram_weight: float = 0.0,
) -> Asm:
    """Each round decodes with the speaker's model so far; the prior is always the background."""
    speaker = background
    for _ in range(rounds):
        counts = Counts.none(background)
        for utterance in utterances:
            count(speaker, utterance, counts, bigram_weight)
        speaker = background.with_gmm(map_adapted(background.gmm, counts.gaussians, relevance))
    return speaker
