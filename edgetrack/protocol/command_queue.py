"""The queue through which all commands enter the frame loop, and its rate limits."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from edgetrack.protocol.commands import Command, Reply, Stop

MAX_COMMANDS_PER_SECOND = 120
_MAX_QUEUE_LENGTH = 16
_MAX_REJECTIONS_PER_SECOND = 500

ReplyCallback = Callable[[Reply], None]


@dataclass(slots=True)
class Request:
    """A queued command and the callback for its reply."""

    command: Command
    reply_callback: ReplyCallback
    # The `Frame` that the command refers to and later ones, if its transport has cached them.
    frames: Sequence[Any] = ()

    def send_reply(self, error: str | None) -> None:
        """Reply with success if `error` is None, and otherwise with that error message."""
        self.reply_callback(Reply(error is None, error, self.command.id))


class CommandQueue:
    """A bounded FIFO queue. Any thread may put requests, and the frame loop takes them."""

    def __init__(self, wake_consumer: Callable[[], None] = lambda: None) -> None:
        self._requests: deque[Request] = deque()
        self._wake_consumer = wake_consumer

    def put(self, request: Request) -> None:
        """Append `request`, or reject it if the queue is full. `Stop` has extra capacity."""
        capacity = _MAX_QUEUE_LENGTH * (2 if isinstance(request.command, Stop) else 1)
        if len(self._requests) < capacity:
            self._requests.append(request)
            self._wake_consumer()
        else:
            request.send_reply(f"too many commands: the queue holds {_MAX_QUEUE_LENGTH}")

    def take(self) -> Request | None:
        """Remove and return the oldest request, or None if the queue is empty."""
        return self._requests.popleft() if self._requests else None

    def reject_all(self, error: str) -> None:
        """Empty the queue, and reply to each request with `error`."""
        while (request := self.take()) is not None:
            request.send_reply(error)


class _TokenBucket:
    """A rate limiter whose burst size is half of `tokens_per_second`."""

    def __init__(self, tokens_per_second: float) -> None:
        self._tokens_per_second = tokens_per_second
        self._capacity = self._tokens = tokens_per_second / 2
        self._refill_time = time.monotonic()

    def try_acquire(self) -> bool:
        now = time.monotonic()
        refill = (now - self._refill_time) * self._tokens_per_second
        self._tokens, self._refill_time = min(self._tokens + refill, self._capacity), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class CommandChannel:
    """One transport's access to the queue. Separate rate limits keep it from starving others."""

    def __init__(self, command_queue: CommandQueue) -> None:
        self._command_queue = command_queue
        self._command_limit = _TokenBucket(MAX_COMMANDS_PER_SECOND)
        self._rejection_limit = _TokenBucket(_MAX_REJECTIONS_PER_SECOND)

    def submit(
        self, command: Command, reply_callback: ReplyCallback, frames: Sequence[Any] = ()
    ) -> None:
        """Queue `command` with its cached `frames`, subject to the rate limit.

        `reply_callback` is called at most once, from this thread or from the frame loop.
        """
        if isinstance(command, Stop) or self._command_limit.try_acquire():
            self._command_queue.put(Request(command, reply_callback, frames))
        else:
            error = f"too many commands: the limit is {MAX_COMMANDS_PER_SECOND} per second"
            self.reject(Reply(False, error, command.id), reply_callback)

    def reject(self, error_reply: Reply, reply_callback: ReplyCallback) -> None:
        """Pass `error_reply` to `reply_callback`, or drop it above the rejection rate limit."""
        if self._rejection_limit.try_acquire():
            reply_callback(error_reply)
