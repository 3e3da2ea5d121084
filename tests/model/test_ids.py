"""An id depends on what makes a voiceprint, and on nothing else."""

import json

import onnx
from msgspec.structs import replace

from streamspk import bundled
from streamspk.model.background import load_model, save_model
from streamspk.nets.verifier.prepare import prepare
from tests import networks


def stricter(model):
    def raised(calibration):
        return replace(calibration, threshold=calibration.threshold + 5)

    own = model.calibrations
    calibrations = replace(own, across=raised(own.across), asm_across=raised(own.asm_across))
    return replace(model, calibrations=calibrations, cohort=model.cohort[:50])


def test_the_built_in_models_id_is_the_same_everywhere():
    assert load_model().id == stricter(load_model()).id == "25cd602ee78cc493"


def test_whatever_makes_a_voiceprint_changes_the_id():
    model = load_model()
    changes = {"gain": 2.0, "centre": model.centre * 2, "segmentation_net": None}
    ids = {replace(model, **{field: value}).id for field, value in changes.items()}
    assert len(ids | {model.id}) == 4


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
