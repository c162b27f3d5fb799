"""A status says whether another try could succeed."""

from harness.core.status import Status


def test_plugins_from_the_first_release_can_still_ask_whether_a_fault_is_transient():
    assert {status for status in Status if status.passing} == {"timeout", "crashed", "out of memory"}
