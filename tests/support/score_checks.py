"""The tests of the proxies share this assertion."""

import math


def assert_no_value(score, status, key_words):
    """Assert that a score is NaN, with this status and with these words in its reason."""
    assert math.isnan(score.value), score
    assert score.status == status, score
    assert key_words in score.reason, score
