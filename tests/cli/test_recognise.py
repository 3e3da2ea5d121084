"""`verify`, `identify` and `evaluate recordings` with the built-in model."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.evaluation.recordings import safe_setting
from streamspk.labels.rttm import read_rttm


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Each voice's turns of the conversation, which are in no enrollment."""
    folder = tmp_path_factory.mktemp("clips")
    audio = read_audio(bundled.CONVERSATION)
    for name in ("Ada", "Ben", "guest"):
        turns = [audio[s.start : s.end] for s in read_rttm(bundled.REFERENCE) if s.speaker == name]
        soundfile.write(folder / f"{name}.wav", np.concatenate(turns)[:128_000], 16_000)
    soundfile.write(folder / "silence.wav", np.zeros(16_000), 16_000)
    return folder


@pytest.fixture
def ask(cli, enrolled):
    return lambda *arguments: json.loads(cli(*arguments, "--json", "--state", enrolled.path).stdout)


@pytest.mark.parametrize("system", ["default", "asm-bigram"])
def test_identify_names_the_enrolled_and_nobody_else(ask, clips, system):
    names = ("Ada", "Ben", "guest", "silence")
    answers = [ask("identify", clips / f"{name}.wav", "--system", system) for name in names]
    assert [answer["speaker"] for answer in answers] == ["Ada", "Ben", None, None]
    assert all(0.5 < answer["confidence"] <= 1 for answer in answers)


def test_verify_accepts_only_the_true_claim(ask, clips):
    answers = [ask("verify", "ada", clips / f"{name}.wav") for name in ("Ada", "Ben", "guest")]
    assert [answer["speaker"] for answer in answers] == ["Ada", None, None]


def test_what_cannot_be_decided_is_refused_with_its_cause(cli, enrolled, state, clips):
    clip = clips / "Ada.wav"
    where = ("--state", enrolled.path)
    assert "did you mean 'Ada'" in cli("verify", "Adda", clip, *where, status=1).stderr
    assert (
        "has no verifier" in cli("identify", clip, "--system", "verifier", *where, status=1).stderr
    )
    assert "choose one of" in cli("identify", clip, "--system", "hmm", *where, status=2).stderr
    assert "nobody is enrolled" in cli("identify", clip, "--state", state.path, status=1).stderr


def test_recordings_are_scored_by_the_states_names(ask, tmp_path):
    shutil.copy(bundled.CONVERSATION, tmp_path / "show.opus")
    (tmp_path / "show.rttm").write_text(bundled.REFERENCE.read_text().replace("Ada", "ADA"))
    right = ask("evaluate", "recordings", tmp_path / "show.opus", "--wrong-name", 5)
    assert right["named"] > 80
    assert right["suggested"]["wrong_name"] <= 5
    (tmp_path / "show.rttm").write_text(
        bundled.REFERENCE.read_text().replace("Ada", "x").replace("Ben", "Ada")
    )
    wrong = ask("evaluate", "recordings", tmp_path / "show.opus")
    assert wrong["wrong_name"] > 95
    assert wrong["suggested"] is None
    assert wrong["der"] == right["der"]


def test_a_suggested_setting_is_safe_along_with_all_above_it():
    rates = {0.5: (0.5, 90), 0.7: (3, 80), 0.9: (1, 60), 0.99: (0, 0)}
    figures = {
        setting: {"wrong_name": wrong, "named": named} for setting, (wrong, named) in rates.items()
    }
    assert [safe_setting(figures, limit) for limit in (3, 1, 0.5)] == [0.5, 0.9, None]
