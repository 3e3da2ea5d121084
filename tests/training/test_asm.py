"""Training an ASM."""

from dataclasses import asdict

import numpy as np
import pytest

from streamspk.asm.hmm import Asm
from streamspk.errors import StreamspkError
from streamspk.npz import from_npz, to_npz
from streamspk.training.asm import AsmSettings, train_asm

# Three units of two states. Each unit is followed by the next one nine times in ten.
MEANS = np.float32([[0, 0], [0, 6], [20, 0], [20, 6], [-20, 0], [-20, 6]])
SETTINGS = AsmSettings(units=3, states=2, gaussians=1, segment_frames=4, rounds=6)


def utterances():
    rng = np.random.default_rng(0)
    for _ in range(10):
        units = np.cumsum(np.where(rng.random(100) < 0.9, 1, 2)) % 3
        states = np.repeat((2 * units[:, None] + [0, 1]).ravel(), rng.geometric(0.2, 200))
        yield (MEANS[states] + rng.normal(size=(len(states), 2))).astype(np.float32)


def test_training_recovers_the_units_their_order_and_their_durations():
    lines = []
    asm = train_asm(list(utterances()), SETTINGS, progress=lines.append)
    order = np.linalg.norm(MEANS[:, None] - asm.means[:, 0], axis=2).argmin(1)
    np.testing.assert_allclose(asm.means[order, 0], MEANS, atol=0.2)
    assert list(order % 2) == [0, 1] * 3
    np.testing.assert_allclose(asm.transitions, 0.8, atol=0.04)
    np.testing.assert_allclose(
        asm.bigram[order[::2] // 2, np.roll(order[::2] // 2, -1)], 0.9, atol=0.06
    )
    likelihoods = [float(line.split()[-3]) for line in lines[1:]]
    assert likelihoods == sorted(likelihoods)


def test_a_seed_fixes_the_model_which_survives_as_arrays():
    first, second = (train_asm(list(utterances()), SETTINGS, seed=3) for _ in range(2))
    for name, array in asdict(from_npz(to_npz(first, 1), Asm, 1)).items():
        assert np.array_equal(array, getattr(second, name))


@pytest.mark.parametrize("features", [[], [np.ones((500, 2), np.float32)]])
def test_too_little_speech_is_refused(features):
    with pytest.raises(StreamspkError, match="too little speech to train 1350 Gaussians"):
        train_asm(features, AsmSettings())
