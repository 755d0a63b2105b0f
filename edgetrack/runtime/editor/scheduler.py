"""Feeds a video's frames to the editor's jobs, through a decoder of its own."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace

from edgetrack.protocol.result_store import MAX_STORE_BYTES
from edgetrack.runtime.editor.jobs import IndexJob, Job, TrackingJob
from edgetrack.sources.frame import Frame
from edgetrack.sources.player import Player


class JobScheduler:
    """Jobs that need the same frame share one decoding of it."""

    def __init__(self, player: Player, first_frame: Frame) -> None:
        """`player` must also reach keyframes before `first_frame`, where the results begin."""
        self.index_job = IndexJob(first_frame)
        self.player = player
        self._tracking_jobs: list[TrackingJob] = []

    def set_tracking_jobs(self, jobs: Iterable[TrackingJob]) -> None:
        """Replaces the jobs. Those that are complete release their trackers."""
        self._tracking_jobs = list(jobs)
        self._release_complete_jobs()

    def process_next_frame(self, displayed_index: int) -> bool:
        """Advances the most urgent jobs by one frame. Returns False if all are complete.

        Raises ValueError if the results exceed MAX_STORE_BYTES.
        """
        jobs: list[Job] = [
            job for job in (*self._tracking_jobs, self.index_job) if not job.is_complete
        ]
        if not jobs:
            return False
        # Segments that end before the displayed frame can wait, and so can the index.
        urgent_job = min(
            jobs,
            key=lambda job: (
                job is self.index_job,
                job.end_index <= displayed_index,
                job.next_index,
            ),
        )
        if (frame := self._read_next_frame(urgent_job)) is None:
            urgent_job.progress_index = math.inf
        else:
            now = time.monotonic()
            frame = replace(frame, arrival_time=now, capture_time=now)
            for job in [job for job in jobs if job.next_index == urgent_job.next_index]:
                job.process_frame(frame)
        self._release_complete_jobs()
        if sum(job.byte_count for job in self._tracking_jobs) > MAX_STORE_BYTES:
            raise ValueError(
                f"the results exceed {MAX_STORE_BYTES / 1e6:g} MB: edit the video in parts, with"
                " --start and --end (the edits are saved)"
            )
        return True

    def _read_next_frame(self, job: Job) -> Frame | None:
        """Returns None at the end of the video, or if the job starts after it."""
        if job.cursor is None:
            frame = self.player.get_frame_at(job.start_seconds)
            return frame if frame.index == job.start_index else None
        return self.player.get_next_frame(self.player.get_frame_at(job.cursor.timestamp_seconds))

    def _release_complete_jobs(self) -> None:
        for job in self._tracking_jobs:
            if job.is_complete:
                job.release_session()
