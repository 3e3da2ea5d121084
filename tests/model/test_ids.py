"""An id depends on what makes a voiceprint, and on nothing else."""

import dataclasses
import json

import onnx
from msgspec.structs import replace

from streamspk import bundled
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.background import load_model, save_model
from streamspk.model.recogniser import Recogniser
from streamspk.nets.verifier.prepare import prepare
from tests import networks


def stricter(model):
    def raised(calibration):
        return replace(calibration, threshold=calibration.threshold + 5)

    own = model.calibrations
    calibrations = replace(own, across=raised(own.across), asm_across=raised(own.asm_across))
    return replace(model, calibrations=calibrations, cohort=model.cohort[:50])


def test_the_built_in_models_id_is_the_same_everywhere():
    assert load_model().id == stricter(load_model()).id == "e250c6ba36d41788"


def test_whatever_makes_a_voiceprint_changes_the_id():
    model = load_model()
    changes = {"gain": 2.0, "centre": model.centre * 2, "segmentation_net": None}
    ids = {replace(model, **{field: value}).id for field, value in changes.items()}
    assert len(ids | {model.id}) == 4


def test_another_segmentation_net_finds_other_turns_but_keeps_the_voiceprints():
    model = load_model()
    net = model.segmentation_net
    other = replace(model, segmentation_net=dataclasses.replace(net, head=net.head * 2))
    ours, theirs = (Pipeline(Recogniser(each)) for each in (model, other))
    assert ours.recogniser.id == theirs.recogniser.id
    assert ours.diarization_id != theirs.diarization_id


def test_a_verifiers_id_is_that_of_its_weights(monkeypatch):
    renamed = onnx.load_from_string(networks.small("input"))
    renamed.producer_name = "another exporter"
    monkeypatch.setattr("streamspk.nets.verifier.prepare.MIN_SPEED_UP", 0)
    quantised = prepare(networks.small()).verifier
    monkeypatch.setattr("streamspk.nets.verifier.prepare.MIN_AGREEMENT", 2)
    as_given = prepare(renamed.SerializeToString()).verifier
    assert quantised.network != as_given.network
    assert quantised.id == as_given.id != prepare(networks.small(seed=1)).verifier.id


def test_a_new_calibration_names_again_without_reading_audio(cli, enrolled, tmp_path):
    here = ("--state", enrolled.path)
    cli("index", bundled.CONVERSATION, "--jobs", 1, *here)
    before = cli("search", "--totals", "--json", *here).stdout
    save_model(stricter(load_model()), tmp_path / "strict.npz")
    assert "out of date" not in cli("model", "use", tmp_path / "strict.npz", *here).stdout
    assert json.loads(cli("search", "--totals", "--json", *here).stdout)["speaker"] is None
    assert "Indexed 0 files; 1 unchanged" in cli("index", bundled.CONVERSATION, *here).stderr
    cli("model", "use", "builtin", *here)
    assert cli("search", "--totals", "--json", *here).stdout == before
