"""The queue between two threads."""

import pytest

from edgetrack.utils.threads import BoundedQueue, ThreadGroup


@pytest.mark.parametrize("lossless", [False, True])
def test_queue_wake_ends_wait_and_drops_no_item(lossless):
    queue = BoundedQueue(2, lossless=lossless, workers=ThreadGroup())
    queue.wake()
    assert queue.take() is None
    queue.wake()
    queue.put("first")
    queue.wake()
    queue.put("second")
    queue.close()
    assert [queue.take() for _ in range(3)] == ["first", "second", None]
    assert queue.dropped == 0
