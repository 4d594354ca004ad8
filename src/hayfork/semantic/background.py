"""A thread of the server's worker that reads and embeds whatever questions do not wait for."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hayfork.models.client import ModelClient
from hayfork.models.interface import ModelNotReadyError
from hayfork.models.vectors.quantizer import Quantizer
from hayfork.semantic.budget import Ledger
from hayfork.semantic.embedding.coverage import Coverage
from hayfork.semantic.indexing.view import View
from hayfork.semantic.searcher import SemanticSearcher
from hayfork.semantic.selection import Rules
from hayfork.system.errors import HayforkError, IndexBusyError, missing_package
from hayfork.system.settings import Settings
from hayfork.system.storage import lock_holder
from hayfork.system.users import usable_cores

_log = logging.getLogger("hayfork")

_CHECK_SECONDS = 2.0
_RETRY_SECONDS = (5.0, 300.0)
_GIVE_WAY_SECONDS = (0.01, 1.0)  # at a time, and in all
_CLOSE_SECONDS = 2.0
_TIMED_BATCHES = 30
# A file that was read just after a write is read again, but only after the clock has ticked: until
# then its stamp cannot show a further change.
_REREAD_SECONDS = 0.04
# Below this, NumPy scans the codes in a few milliseconds, and Numba is not worth compiling.
_FAST_SCAN_CHUNKS = 2000


@dataclass(frozen=True, slots=True)
class Job:
    """Work on one asker's behalf. Its model is never paired with another asker's rules."""

    rules: Rules
    load_settings: Callable[[], Settings]
    paths: tuple[str, ...] = ()  # that were asked about

    def now(self) -> tuple[Rules, Settings]:
        """A rule that is added to the settings file holds at once."""
        settings = self.load_settings()
        return self.rules.tightened(settings), settings


class BackgroundIndexer:
    """Embeds for the latest asker who wanted vectors, and also reads files for a later one who did
    not."""

    def __init__(self, searcher: SemanticSearcher, is_busy: Callable[[], bool]) -> None:
        self.progress: dict[str, object] = {"semantic_model": "no model"}  # fields of `Status`
        self.notes: tuple[str, ...] = ()
        self.is_working = False
        self._searcher, self._location, self._is_busy = searcher, searcher.location, is_busy
        self._jobs: dict[bool, Job] = {}  # by whether it wants vectors; replaced, never changed
        self._settled: tuple[Coverage, str] | None = None  # and why no more is embedded
        self._pace: deque[tuple[float, int]] = deque(maxlen=_TIMED_BATCHES)  # seconds, chunks
        self._read_at = 0.0
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="semantic", daemon=True)
        self._thread.start()

    def work_for(self, job: Job, *, vectors: bool) -> None:
        self._jobs = {True: job} if vectors else self._jobs | {False: job}
        self.is_working = True
        self._wake.set()

    def close(self) -> None:
        """A batch that the model has not finished is simply made again."""
        self._stopping.set()
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        searcher, delay = self._searcher, _RETRY_SECONDS[0]
        self._wake.wait()
        while True:
            self._give_way()
            self._wake.clear()
            if self._stopping.is_set():  # only now, since `close` may have set what was cleared
                break
            pause: float | None = _CHECK_SECONDS
            try:
                self.is_working = self._step()
                searcher.fault, delay = None, _RETRY_SECONDS[0]
                if self.is_working:
                    continue
            except (IndexBusyError, ModelNotReadyError):
                self.is_working = True
            except Exception as error:
                expected = isinstance(error, OSError | HayforkError)
                if (fault := f"Semantic indexing is blocked: {error}") != searcher.fault:
                    _log.warning(fault, exc_info=not expected)
                searcher.fault, self.is_working = fault, False
                pause, delay = delay, min(2 * delay, _RETRY_SECONDS[1])
            # Without a watcher, looking for changes means a walk, so wait for a question.
            while not self._wake.wait(pause):
                is_held = self._settled and self._settled[1]  # until the settings change
                if self.is_working or searcher.fault or is_held:
                    break
                if searcher.indexer.feed.is_watching():
                    break
        searcher.close()

    def _step(self) -> bool:
        """Do a bounded piece of work. Returns whether there may be more."""
        jobs, indexer = self._jobs, self._searcher.indexer
        if not self._location.is_indexed():
            return False  # it was deleted, and only a question rebuilds it
        if lock_holder(self._location.vectors_folder):
            raise IndexBusyError("`hayfork index --semantic` is doing the work")
        self._stopping.wait(self._read_at + _REREAD_SECONDS - time.monotonic())
        for _, job in sorted(jobs.items()):
            began, (rules, settings) = time.monotonic(), job.now()
            files, unread = indexer.read_batch(rules)
            self._read_at = time.monotonic()
            self._report(files=files, unread=unread)
            if unread:
                self._rest(began, settings)
                return True
        if True in jobs:
            return indexer.with_view(
                rules, None, lambda view: self._embed(view, jobs[True], rules, settings)
            )
        if jobs:
            chunks = indexer.with_view(rules, None, lambda view: len(view.snapshot.catalog.keys))
            self._report(chunks=chunks)
        return False

    def _embed(self, view: View, job: Job, rules: Rules, settings: Settings) -> bool:
        model, catalog = ModelClient(settings, unseen=True), view.snapshot.catalog
        vectors = self._searcher.vectors(model, settings)
        coverage = vectors.coverage(catalog)
        hold = vectors.budget.ledger().hold(settings) if len(coverage.unfinished) else ""
        if (coverage, hold) == self._settled:
            return False
        vectors.recall_missing(catalog)
        vectors.save_in_turn(catalog, is_held=bool(hold))
        coverage = vectors.recall_missing(catalog)
        embedded, chunks = coverage.finished, len(coverage.catalog.keys)
        pending = len(vectors.pending(coverage))
        self._load_fast_scan(len(catalog.whole.keys), settings, model.identity.dimensions)
        vectors.budget.record(embedded, chunks)
        self.notes = vectors.refusals(coverage, view.snapshot)
        self._report(chunks=chunks, embedded=embedded, model=model.identity.name)
        self._report_budget(vectors.budget.ledger(), settings, pending)
        if hold or not pending:
            self._settled = coverage, hold
            return True
        self.is_working, self._settled = True, None
        model.prepare(_CHECK_SECONDS)
        batches = vectors.embed_within_budget(model, view.snapshot, settings, job.paths)
        with contextlib.closing(batches):
            began = timed_at = time.monotonic()
            for size in batches:
                # Only the next step, which also saves, may report that all is done.
                embedded, pending = min(embedded + size, chunks - 1), max(pending - size, 1)
                self._pace.append((time.monotonic() - timed_at, size))
                timed_at = time.monotonic()
                self._report(embedded=embedded)
                self._report_budget(vectors.budget.ledger(), settings, pending, is_final=False)
                self._rest(began, settings)
                self._give_way()
                began = time.monotonic()
                if self._wake.is_set() or lock_holder(self._location.vectors_folder):
                    break
                if job.now() != (rules, settings):
                    break
        return True

    def _report_budget(
        self, ledger: Ledger, settings: Settings, pending: int, *, is_final: bool = True
    ) -> None:
        """The time left is wall time, estimated from the pace of the latest batches."""
        hold = ledger.hold(settings) if pending and is_final else ""
        seconds, chunks = map(sum, zip((0.0, 0), *self._pace, strict=True))
        coming = ledger.affordable(settings, pending)
        left = coming * seconds / chunks if chunks else None
        self._report(
            spent_seconds=ledger.spent_seconds, budget_seconds=60 * settings.embed_minutes,
            seconds_left=left if coming else 0.0, hold=hold,
        )  # fmt: skip

    def _report(self, **facts: object) -> None:
        self.progress = self.progress | {f"semantic_{name}": each for name, each in facts.items()}

    def _load_fast_scan(self, chunks: int, settings: Settings, dimensions: int) -> None:
        if chunks > max(settings.exact_chunks, _FAST_SCAN_CHUNKS) and not missing_package("numba"):
            from hayfork.models.vectors.kernels import scan

            quantizer, zeros = Quantizer(dimensions), np.zeros((1, dimensions), np.float32)
            scan(quantizer, quantizer.encode(zeros), zeros[0])  # compiles it
            self._searcher.scan = scan

    def _rest(self, began: float, settings: Settings) -> None:
        """Sleep if `max_cpu` allows less than the one core that the work keeps busy."""
        cores = usable_cores() * settings.max_cpu / 100
        self._stopping.wait((time.monotonic() - began) * max(1 / cores - 1, 0))

    def _give_way(self) -> None:
        deadline = time.monotonic() + _GIVE_WAY_SECONDS[1]
        while self._is_busy() and time.monotonic() < deadline:
            if self._stopping.wait(_GIVE_WAY_SECONDS[0]):
                return
