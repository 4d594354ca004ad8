"""Sharing the CPU budget between all callers' documents, and letting queries go first."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from hayfork.models.interface import Embedding, Passage
from hayfork.models.runtimes.engine import Engine


class Scheduler:
    """Documents are queued, one call at a time. Work that a question waits for skips the queue.

    Local models share one queue, as they share the cores. Each service has its own.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = Counter[Engine | None]()
        self._urgent = Counter[Engine | None]()

    def embed_documents(
        self, engine: Engine, passages: Sequence[Passage], prefix: str, threads: int,
        urgent: bool = False,
    ) -> tuple[list[Embedding], float]:  # fmt: skip
        """Also gives the CPU seconds that they took, without any wait in the queue."""
        lanes, step = engine.fit_to(threads), engine.passages_per_call
        # Another process's CPU time is estimated: the wall time, times its threads or one core.
        clock = time.thread_time if engine.spec.runtime == "onnx" else time.monotonic
        cores = threads if engine.spec.runtime == "llama.cpp" else 1
        cores_per_call = 1.0 if clock is time.thread_time else cores / lanes
        seconds: list[float] = []

        def embed(first: int) -> list[Embedding]:
            with self.urgent(engine) if urgent else self._counted(self._running, engine, lanes):
                began = clock()
                made = engine.embed(passages[first : first + step], prefix)
                seconds.append((clock() - began) * cores_per_call)
                return made

        with ThreadPoolExecutor(lanes) as pool:
            groups = pool.map(embed, range(0, len(passages), step))
            return [embedding for group in groups for embedding in group], sum(seconds)

    def urgent(self, engine: Engine) -> contextlib.AbstractContextManager[None]:
        """While this is held, no more documents from the engine's queue are started."""
        return self._counted(self._urgent, engine)

    @contextlib.contextmanager
    def _counted(
        self, counts: Counter[Engine | None], engine: Engine, lanes: int | None = None
    ) -> Iterator[None]:
        queue = engine if engine.spec.runtime == "endpoint" else None
        with self._changed:
            if lanes:
                self._changed.wait_for(lambda: counts[queue] < lanes and not self._urgent[queue])
            counts[queue] += 1
        try:
            yield
        finally:
            with self._changed:
                counts -= Counter([queue])
                self._changed.notify_all()
