"""The log-likelihood ratio of speakers against the background, exact and fast."""

from collections.abc import Sequence

import numpy as np
import scipy.special

from streamspk.arrays import Floats
from streamspk.asm.decoder import Alignment, arcs_of, viterbi
from streamspk.asm.hmm import Asm


def log_score(asm: Asm, features: Floats, bigram_weight: float = 0.0) -> float:
    """log P(O | model) along the model's own best path; with a bigram weight, times P(W)."""
    return float(viterbi(*arcs_of(asm, bigram_weight), asm.gmm.likelihoods(features))[1])


def exact_llr(
    background: Asm, speakers: Sequence[Asm], features: Floats, bigram_weight: float = 0.0
) -> Floats:
    """Tsao et al., eq. 2, for each speaker: every model decodes the utterance for itself."""
    scores = np.array([log_score(speaker, features, bigram_weight) for speaker in speakers])
    llrs = scores - log_score(background, features, bigram_weight)
    return np.asarray(llrs / len(features), np.float32)


def fast_llr(
    background: Asm, speakers: Sequence[Asm], features: Floats, alignment: Alignment
) -> Floats:
    """Eq. 2 on the background's alignment and best Gaussians, with no decoding for a speaker."""
    gaussians = alignment.gaussians
    dim = features.shape[1]
    means = background.means.reshape(-1, dim)
    precisions = 1 / background.variances.reshape(-1, dim)
    pulls = (features[:, None] - means[gaussians]) * precisions[gaussians]  # (T, K, D)
    log_posteriors = np.log(np.maximum(alignment.posteriors, 1e-30))
    scores = np.empty(len(speakers), np.float32)
    for i, speaker in enumerate(speakers):
        shifts = speaker.means.reshape(-1, dim) - means
        # log N(x; m + s, v) - log N(x; m, v) = s (x - m) / v - s^2 / 2v
        costs = (shifts**2 * precisions).sum(1) / 2
        gains = np.einsum("tkd,tkd->tk", shifts[gaussians], pulls) - costs[gaussians]
        scores[i] = scipy.special.logsumexp(gains + log_posteriors, axis=1).mean()
    return scores
