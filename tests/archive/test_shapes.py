"""Comparing a whole migrated index at once."""

import numpy as np

from streamspk.archive.indexing import identity
from streamspk.archive.indexing.sameness import SLACK
from streamspk.archive.indexing.shapes import Shapes
from streamspk.store.index import contents
from streamspk.store.index.contents import NEAREST, Content
from streamspk.units import RATE


def test_the_nearest_are_those_of_a_full_search_however_they_were_added():
    points = np.random.default_rng(0).integers(-9000, 9000, size=(300, 8))
    shapes = Shapes()
    for number, point in enumerate(points):
        distances = np.abs(points[:number] - point).sum(1)
        assert distances[shapes.nearest(RATE, point)].tolist() == sorted(distances)[:NEAREST]
        shapes.add([(number, RATE, *point)])
    assert shapes.nearest(RATE + SLACK, points[7])[0] == 7
    assert shapes.nearest(RATE + 2 * SLACK, points[7]) == []


def test_every_recoded_copy_is_found_among_recordings_of_one_length(state):
    random = np.random.default_rng(0)
    originals = random.integers(100, 160, size=(100, 60))
    copies = [*range(100), *[0] * 2 * NEAREST]
    with state.transaction() as db:
        for number in random.permutation([*range(100), *copies]):
            levels = originals[number] + random.integers(2, size=60) - random.integers(20)
            contents.add(db, Content(60 * RATE, None, None, levels.astype(np.uint8).tobytes()))
    identity.merge_migrated_copies(state.db)
    assert len(contents.shapes(state.db, 0)) == len(originals)
