"""Trains a small model of the paper's kind on the three synthetic voices, and uses it."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.baselines.names import PAPER_SYSTEMS
from streamspk.model.background import load_model
from streamspk.model.extractor import whole_clip

VOICES = {"Ada": bundled.ADA, "Ben": bundled.BEN, "guest": bundled.GUEST}
RECIPE = """
cepstra: {low_hz: 300, high_hz: 3400, count: 12, derivatives: 2, rasta: true,
  normalise: mvn, stride: 1}
asm: {units: 3, gaussians: 8, rounds: 2}
backend: {directions: 8}
systems: {cohort: 16, supervector_gaussians: 16, calibration_speakers: 4}
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """8 kHz audio. In corpus/, each voice at two other speeds stands for two other people."""
    root = tmp_path_factory.mktemp("work")

    def write(path, samples, rate=16_000):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / path, soxr.resample(samples, rate, 8000), 8000)

    for name, path in VOICES.items():
        voice = read_audio(path)
        for session, half in enumerate(np.array_split(voice, 2)):
            for rate in (13_500, 18_500):
                write(f"corpus/{name}{rate}/{session}.wav", half, rate)
        write(f"people/{name}/long.wav", voice[:-160_000])
        write(f"people/{name}/short.wav", voice[-160_000:])
    (root / "recipe.yaml").write_text(RECIPE)
    return root


@pytest.fixture(scope="module")
def trained(cli, work):
    """The options for a state that was switched to the model, with Ada and Ben enrolled."""
    state = "--state", work / "state"
    result = cli(
        "train",
        work / "corpus",
        "--recipe",
        work / "recipe.yaml",
        "--out",
        work / "m.npz",
        "--use",
        *state,
    )
    assert "ASM: round 2 of 2" in result.stderr
    for name in ("Ada", "Ben"):
        cli("enroll", "--name", name, work / "people" / name / "long.wav", *state)
    return state


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_state_has_its_own_copy_and_a_seed_fixes_the_model(cli, work, trained):
    (work / "plain.yaml").write_text(RECIPE.partition("systems")[0] + "systems: null")
    cli("train", work / "corpus", "--recipe", work / "plain.yaml", "--out", work / "again.npz")
    assert (
        load_model(work / "again.npz").id == load_model(next((work / "state").glob("model-*"))).id
    )
    refused = cli(
        "evaluate",
        "speakers",
        work / "people",
        "--systems",
        "gmm",
        "--model",
        work / "again.npz",
        status=1,
    )
    assert "trained without the papers' systems" in refused.stderr


@pytest.mark.parametrize("system", [*PAPER_SYSTEMS, "engine"])
def test_every_system_identifies_and_verifies(cli, work, trained, system):
    clip = work / "people/Ben/short.wav"
    options = ("--system", system, "--json", *trained)
    (found,) = rows(cli("identify", clip, *options))
    assert [candidate["speaker"] for candidate in found["candidates"]] == ["Ben", "Ada"]
    true, false = (
        rows(cli("verify", name, clip, "--no-znorm", *options))[0] for name in ("ben", "Ada")
    )
    assert (true["speaker"], false["speaker"]) == ("Ben", None)
    assert true["llr"] > false["llr"] + 1
    assert abs(found["llr"]) < 100


def test_evaluate_gives_every_system_with_and_without_znorm_and_a_plot(cli, work, trained):
    options = "--systems", "all", "--seconds", "3", "--plot", work / "det.svg", "--json", *trained
    found = {
        row["system"]: row for row in rows(cli("evaluate", "speakers", work / "people", *options))
    }
    assert set(found) == {"engine", *PAPER_SYSTEMS, *(f"{name}+znorm" for name in PAPER_SYSTEMS)}
    assert {(row["targets"], row["trials"]) for row in found.values()} == {(9, 27)}
    assert found["gmm"]["eer"]["value"] < 12
    assert found["asm-bigram"]["identification_error"]["value"] < 12
    assert "asm+znorm" in (work / "det.svg").read_text()


def test_a_trial_list_takes_files_and_enrolled_names(cli, work, trained):
    models = {"Ada": "ada", "guest": "guest/long.wav"}
    lines = [f"{int(a == b)} {model} {b}/short.wav" for a, model in models.items() for b in VOICES]
    (work / "trials.txt").write_text("\n".join(lines))
    options = "--root", work / "people", "--systems", "asm", "--json", *trained
    row = rows(cli("evaluate", "trials", work / "trials.txt", *options))[0]
    assert (
        row["targets"],
        row["trials"],
        row["eer"]["value"],
        row["identification_error"]["value"],
    ) == (2, 6, 0, 0)


def test_too_little_speech_is_refused_and_writes_nothing(cli, work, tmp_path):
    shutil.copy(work / "people/Ada/short.wav", tmp_path)
    result = cli("train", tmp_path, "--recipe", "paper", "--out", tmp_path / "m.npz", status=1)
    assert "too little speech to train 1350 Gaussians" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["short.wav"]


def test_networks_are_trained_once_and_the_model_runs(cli, work, tmp_path):
    pytest.importorskip("torch", reason="PyTorch, the extra `network`, is not installed")
    network = "{voice_steps: 2, crops: 8, detector_steps: 2, conversations: 1, speeds: [1]}"
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        f"networks: train\nnetwork: {network}\nsystems: null\nasm: {{gaussians: 2, rounds: 1}}\n"
        "backend: {scales: {}}"
    )
    command = ("train", work / "corpus", "--recipe", recipe, "--checkpoints", tmp_path / "kept")
    first, second = (cli(*command, "--out", tmp_path / name).stderr for name in ("a.npz", "b.npz"))
    assert "embedding net: step 2 of 2" in first and "ASM" in first
    assert "net: step" not in second and "ASM" not in second
    model = load_model(tmp_path / "a.npz")
    assert model.id == load_model(tmp_path / "b.npz").id
    assert model.segmentation_net.has_hindsight
    assert np.isfinite(whole_clip(model, read_audio(bundled.GUEST)).embeddings).all()
