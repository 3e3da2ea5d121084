import io

import numpy as np
import pytest
from msgspec.structs import replace

from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.model.background import BUILTIN, FORMAT_VERSION, load_model, save_model
from streamspk.npz import to_npz
from streamspk.training.recipe import load_recipe


def test_a_saved_model_is_the_same_model_in_plain_arrays(tmp_path):
    model = replace(load_model(), extras={"counts": np.arange(3, dtype=np.uint8)})
    save_model(model, tmp_path / "model.npz")
    again = load_model(tmp_path / "model.npz")
    assert again.id == load_model().id != replace(model, gain=2 * model.gain).id
    assert again.extras["counts"].tolist() == [0, 1, 2]
    assert all(
        array.dtype != object
        for array in np.load(tmp_path / "model.npz", allow_pickle=False).values()
    )


def pickled():
    np.savez(file := io.BytesIO(), header=np.array([{}], object))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "damaged"),
        (lambda: BUILTIN.read_bytes()[:100_000], "damaged"),
        (pickled, "damaged"),
        (lambda: to_npz({"asm": 1}, FORMAT_VERSION), "damaged"),
        (lambda: to_npz(load_model(), FORMAT_VERSION + 1), f"version {FORMAT_VERSION + 1}"),
    ],
)
def test_anything_else_is_refused_with_its_cause(content, cause, tmp_path):
    (tmp_path / "model.npz").write_bytes(content())
    with pytest.raises(StreamspkError, match=cause):
        load_model(tmp_path / "model.npz")


def test_the_built_in_model_is_small_and_is_what_its_recipe_says():
    model = load_model()
    recipe = load_recipe("builtin")
    assert BUILTIN.stat().st_size < 10_000_000
    assert (model.cepstra, model.asm.weights.size) == (recipe.cepstra, recipe.asm.size)


def test_the_shipped_calibrations_were_fitted_for_the_shipped_model():
    model = load_model()
    assert model.calibrations.decision is not None
    names = sorted(path.name for path in bundled.VERIFIERS.glob("campplus-*.npz"))
    assert names == sorted([f"campplus-{model.id}.npz", "campplus-alone.npz"])
