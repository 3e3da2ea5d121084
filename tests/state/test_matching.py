"""Stored posteriors follow a change in the number of speakers."""

import numpy as np
import pytest

from streamspk.scoring.roster import posteriors_of, prior_odds, reweigh


@pytest.mark.parametrize("ratios", [[9, 4, 1], [3, -2, -8], [-3, -4, -5], [25, 24, 0]])
def test_reweighing_for_more_speakers_equals_matching_again(ratios):
    def row(enrolled):
        chances, stranger = posteriors_of(
            np.pad(np.float32([ratios]), ((0, 0), (0, enrolled - 3)), constant_values=-50)
        )
        return [*chances[0, :3].tolist(), float(stranger[0])]

    *before, stranger = row(12)
    posteriors, stranger = reweigh(
        np.array([before]), np.array([stranger]), np.array([prior_odds(12)]), prior_odds(300)
    )
    assert [*posteriors[0], *stranger] == pytest.approx(row(300), abs=1e-3)
