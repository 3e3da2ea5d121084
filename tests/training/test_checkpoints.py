import numpy as np
import pytest

from streamspk.errors import StreamspkError
from streamspk.training.checkpoints import Checkpoints


def test_a_stage_is_made_once_for_the_same_inputs(tmp_path):
    made = []

    def stage(corpus, settings):
        def make(unfinished):
            unfinished.write_bytes(b"halfway")
            made.append((corpus, settings))
            return len(made)

        return Checkpoints(tmp_path, corpus).stage("net", int, settings, make)

    weights = np.ones(3)
    runs = [("a", weights), ("a", weights), ("b", weights), ("a", 2 * weights), ("a", weights)]
    assert [stage(*run) for run in runs] == [1, 1, 2, 3, 1]
    assert [path.suffix for path in tmp_path.iterdir()] == [".npz"] * 3


def test_a_damaged_checkpoint_is_named(tmp_path):
    Checkpoints(tmp_path).stage("asm", int, (), lambda _: 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(StreamspkError, match=path.name):
        Checkpoints(tmp_path).stage("asm", int, (), lambda _: 1)
