import sqlite3

import numpy as np
import pytest

from streamspk.scoring.roster import posteriors_of, prior_odds
from streamspk.state.matching import _REWEIGH


@pytest.mark.parametrize("ratios", [[9, 4, 1], [3, -2, -8], [-3, -4, -5], [25, 24, 0]])
def test_reweighing_for_more_speakers_equals_matching_again(ratios):
    def row(enrolled):
        chances, stranger = posteriors_of(
            np.pad(np.float32([ratios]), ((0, 0), (0, enrolled - 3)), constant_values=-50)
        )
        return [*chances[0, :3].tolist(), float(stranger[0])]

    db = sqlite3.connect(":memory:")
    db.execute(
        "CREATE TABLE voices (posterior, second_posterior, third_posterior, stranger, odds, revision, id)"
    )
    db.execute("INSERT INTO voices VALUES (?, ?, ?, ?, ?, 0, 1)", [*row(12), prior_odds(12)])
    db.execute(_REWEIGH, {"odds": prior_odds(300), "revision": 1, "ids": "[1]"})
    assert db.execute("SELECT * FROM voices").fetchone()[:4] == pytest.approx(row(300), abs=1e-3)
