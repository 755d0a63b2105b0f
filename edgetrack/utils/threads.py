"""The runner's threads, and the bounded queue between two of them."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

POLL_SECONDS = 0.05
# Leaves time to handle the signal and to exit, within the 2 s that a stop may take.
GRACE_SECONDS = 1.2

Item = TypeVar("Item")


class ThreadGroup:
    """Supervises the worker threads, so that an exception in any one ends the run."""

    def __init__(self) -> None:
        # Plain attributes: a signal handler sets them, and must take no lock.
        self.interrupted = False
        self.failure: BaseException | None = None
        self._threads: list[tuple[threading.Thread, bool]] = []

    def interrupt(self) -> None:
        self.interrupted = True

    def spawn(self, name: str, work: Callable[[], None], *, saves_data: bool = False) -> None:
        """Runs `work` on a thread. With `saves_data`, only an interrupt limits `join`'s wait."""

        def run_guarded() -> None:
            try:
                work()
            except BaseException as error:
                is_expected = isinstance(error, (OSError, ValueError))
                crash_error = OSError(f"the {name} thread died: {error!r}")
                self.failure = self.failure or (error if is_expected else crash_error)
                self.interrupt()

        thread = threading.Thread(target=run_guarded, name=name, daemon=True)
        self._threads.append((thread, saves_data))
        thread.start()

    def raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure

    def join(self) -> None:
        """Joins the threads, which must have been told to stop. Abandons any that hang."""
        for thread, saves_data in self._threads:
            while saves_data and thread.is_alive() and not self.interrupted:
                thread.join(POLL_SECONDS)
        deadline = time.monotonic() + GRACE_SECONDS
        for thread, _ in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))


class BoundedQueue(Generic[Item]):
    """A queue between two threads that holds at most `limit` items.

    When it is full, `put` blocks if it is `lossless`, and otherwise drops the oldest item.
    """

    def __init__(self, limit: int, *, lossless: bool, workers: ThreadGroup) -> None:
        self.dropped = 0
        self.closed = False
        self._limit = limit
        self._lossless = lossless
        self._workers = workers
        self._items: SimpleQueue[Item | None] = SimpleQueue()
        self._free_slots: SimpleQueue[bool] = SimpleQueue()
        for _ in range(limit if lossless else 0):
            self._free_slots.put(True)

    def __len__(self) -> int:
        return self._items.qsize()

    def put(self, item: Item) -> None:
        if self._lossless:
            while not (self.closed or self._workers.interrupted):
                if _get_or_none(self._free_slots, POLL_SECONDS):
                    break
        elif len(self) >= self._limit and _get_or_none(self._items, 0) is not None:
            self.dropped += 1
        if not self.closed:
            self._items.put(item)

    def take(self, timeout: float | None = None) -> Item | None:
        """Returns None after `timeout` seconds or a `wake`, or once it is closed and empty."""
        item = _get_or_none(self._items, 0 if self.closed else timeout)
        while item is None and len(self):
            item = _get_or_none(self._items, 0)
        if item is not None and self._lossless:
            self._free_slots.put(True)
        return item

    def wake(self) -> None:
        """Ends the current or the next wait of `take`."""
        if not len(self):
            self._items.put(None)

    def close(self) -> None:
        self.closed = True
        self._items.put(None)


def _get_or_none(queue: "SimpleQueue[Item]", timeout: float | None) -> Item | None:
    try:
        return queue.get(timeout != 0, timeout)
    except Empty:
        return None
