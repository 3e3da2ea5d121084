"""The shipped decisions, on hard trials of real people whom they were not fitted on."""

from dataclasses import replace

import numpy as np
import pytest

from streamspk.audio.media import read_audio
from streamspk.calibration.channels import Backgrounds
from streamspk.calibration.people import Person, embed_people
from streamspk.calibration.trials import HardTrials
from streamspk.scoring.evidence import Hypothesis, Input
from streamspk.scoring.roster import prior_odds
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.units import RATE

NAMED_LLR = np.log(4 / prior_odds(1))  # a confidence of 0.8
SLIGHT = (Input.ASM, Input.OTHERS_CHANNEL)  # what they add is too little to show on so few people


def people_in(folder):
    def sessions(person):
        return [read_audio(path)[: 16 * RATE] for path in sorted(person.iterdir())[:2]]

    for studio, sex in (("an4", "m"), ("crema", "f")):
        for person in sorted((folder / "studios" / studio).glob(f"{sex}-*"))[:5]:
            yield Person(sessions(person), studio, sex)
    readers = [r for r in sorted((folder / "speakers").iterdir()) if len(list(r.iterdir())) > 1]
    for reader in readers[:5]:
        yield Person(sessions(reader))


@pytest.mark.parametrize(
    ("which", "unused", "slight", "most_cllr", "most_strangers", "least_speakers"),
    [
        ("recogniser", Input.VERIFIER, SLIGHT, 0.6, 0.005, 0.5),
        # With the channels' directions removed, CAM++ scores the telephone as it does the rest.
        ("verified", Input.EMBEDDING, (*SLIGHT, Input.NARROWBAND), 0.22, 0.005, 0.65),
    ],
)
def test_the_decision_is_safe_and_needs_every_input(
    request, data, which, unused, slight, most_cllr, most_strangers, least_speakers
):
    recogniser = request.getfixturevalue(which)
    people = list(embed_people(recogniser, people_in(data / "dev"), Backgrounds()))
    trials = HardTrials(recogniser, people).decisions(recogniser)
    is_true = trials.hypotheses < Hypothesis.STRANGER_SAME_MICROPHONE
    is_hard = trials.hypotheses == Hypothesis.STRANGER_SAME_MICROPHONE

    def cllr(inputs):
        llrs = recogniser.decision.llrs(inputs)
        bits = np.logaddexp(0, np.where(is_true, -llrs, llrs)) / np.log(2)
        return (bits[is_true].mean() + bits[is_hard].mean()) / 2

    is_named = recogniser.decision.llrs(trials.inputs) > NAMED_LLR
    assert is_named[is_hard].mean() < most_strangers
    assert is_named[is_true].mean() > least_speakers
    assert cllr(trials.inputs) < most_cllr
    for kind in set(Input) - {Input.BIAS, unused}:
        without = trials.inputs.copy()
        without[:, kind] = 0
        if kind == Input.RIVAL:  # a guard: it costs split speakers about what it saves
            guarded = is_hard & (trials.inputs[:, kind] > 0.05)
            rise = recogniser.decision.llrs(without) - recogniser.decision.llrs(trials.inputs)
            assert rise[guarded].mean() > 0.1
        elif kind in slight:
            assert cllr(without) != cllr(trials.inputs), kind
        else:
            assert cllr(without) > cllr(trials.inputs) + 0.001, kind


def test_without_the_channels_directions_coded_speech_is_nearer_its_speaker(verified, data):
    readers = [r for r in sorted((data / "dev/speakers").iterdir()) if len(list(r.iterdir())) > 1]
    people = [Person([read_audio(path) for path in sorted(r.iterdir())[:2]]) for r in readers[:3]]
    for person in embed_people(verified, people, Backgrounds()):
        scorer = verified.across.parts[-1]
        for channel, side in (("gsm", "telephone"), ("mp3", "wideband")):
            pair = person.pieces[channel].sum(), getattr(person.profiles["clean"], side)
            stacked = Voiceprint.stack(verified.layout, pair)
            plain, projected = (
                np.prod(replace(scorer, channels=channels).unit_directions(stacked), axis=0).sum()
                for channels in (None, scorer.channels)
            )
            assert projected > plain, channel
