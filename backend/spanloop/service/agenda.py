"""A project's unfinished jobs. Each is a generator that pauses often, so that a new annotation never waits long."""

from collections.abc import Iterator
from enum import Enum, auto

from spanloop.service.tables import SYNCING


class Job(Enum):
    QUEUE = auto()
    SYNC = auto()
    # The rest are chores. They take turns, when no project has anything urgent.
    LIST = auto()
    STUDY = auto()
    READ_AHEAD = auto()
    TIDY = auto()

    @property
    def phase(self) -> str:
        """As status shows it."""
        named = {Job.QUEUE: "writing the queue", Job.SYNC: SYNCING, Job.LIST: SYNCING, Job.TIDY: "tidying up"}
        return named.get(self, "encoding")


_URGENT = Job.QUEUE, Job.SYNC


class Agenda(dict[Job, Iterator[None]]):
    @property
    def foremost(self) -> Job:
        return next(job for job in Job if job in self)

    @property
    def urgent(self) -> Job | None:
        return next((job for job in _URGENT if job in self), None)

    def take_chore(self) -> Job | None:
        """The one that has waited longest. It goes to the back."""
        if job := next((job for job in self if job not in _URGENT), None):
            self[job] = self.pop(job)
        return job

    def begin(self, job: Job, steps: Iterator[None]) -> None:
        """Unless it is under way. Its first step is taken at once, and is often its last."""
        if job not in self:
            self[job] = steps
            self.advance(job)

    def advance(self, job: Job) -> bool:
        """Says if that was its last step."""
        for _ in self[job]:
            return False
        del self[job]
        return True

    def drop(self, *jobs: Job) -> None:
        for job in jobs:
            self.pop(job, None)
