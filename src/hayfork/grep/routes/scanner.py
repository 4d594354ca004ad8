"""Running the scan kernel over candidate pieces, on all cores, in bounded memory."""

import contextlib
import os
import threading
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import address_of, from_integers, mapped_zeros, take
from hayfork.grep.kernels import files, machine, scan
from hayfork.grep.kernels.printing import CURSOR
from hayfork.grep.kernels.regex import REGEX
from hayfork.grep.live.tree import Tree
from hayfork.grep.routes.candidates import Candidates
from hayfork.grep.routes.matcher import Matcher
from hayfork.grep.routes.request import Output
from hayfork.grep.routes.style import Style
from hayfork.system.files import KEEP_ACCESS_TIME, OPEN_FLAGS
from hayfork.system.users import give_way, usable_cores

_MAX_THREADS = min(usable_cores(), 12)
# Waking a thread costs about as much as reading this many blocks.
_BLOCKS_PER_THREAD = 24
_LONG_SCAN_BLOCKS = 2000  # some milliseconds of work, so worth threads of its own
_SHARES_PER_THREAD, _MAX_SHARE = 16, 64
_TEXT_BYTES = 512 << 10
MAX_PIECE_BYTES = 8 << 20  # with the context before it
_OUT_BYTES = 1 << 20
TOTALS = scan.TASK_FIELDS[scan.TASK_FIELDS.index("files_searched") :]


class FilePrinter:
    """Joins the output of several files. Each opens with a separator; the first is dropped."""

    def __init__(self, output: Output, separator: bytes) -> None:
        self.output, self.separator = output, separator
        self.turn = threading.Lock()  # held while a file's output is partly written
        self._to_drop = len(separator)

    def write(self, data: bytes | memoryview) -> None:
        dropped, self._to_drop = self._to_drop, 0
        if len(data) > dropped:
            self.output.out(data[dropped:])


@dataclass(slots=True)
class _Buffers:
    text: NDArray[np.uint8]
    spans: NDArray[np.int64]
    out: NDArray[np.uint8]
    scratch: NDArray[np.uint8]
    cursors: NDArray[np.void]
    regex: NDArray[np.void]

    @classmethod
    def of(cls, text_bytes: int, max_spans: int) -> "_Buffers":
        return cls(
            mapped_zeros(text_bytes + machine.PADDING_BYTES, np.uint8),
            mapped_zeros(2 * max_spans, np.int64).reshape(-1, 2),
            mapped_zeros(_OUT_BYTES, np.uint8),
            mapped_zeros(scan.SCRATCH_BYTES, np.uint8),
            np.zeros(1, CURSOR),
            mapped_zeros(1, REGEX),
        )


# Kept between searches, since touching fresh pages takes longer than a small search.
_spare_buffers: deque[_Buffers] = deque(maxlen=_MAX_THREADS)
# A search never waits for a free thread, so a client that stops reading holds up no other.
_helpers = ThreadPoolExecutor(_MAX_THREADS, "scan")


@contextlib.contextmanager
def _borrowed(count: int, text_bytes: int, max_spans: int) -> Iterator[Sequence[_Buffers]]:
    """Buffers for all threads, allocated together so that lack of memory shows before output."""
    if text_bytes > _TEXT_BYTES:
        yield [_Buffers.of(text_bytes, max_spans) for _ in range(count)]
        return
    sets = [take(_spare_buffers) or _Buffers.of(_TEXT_BYTES, _TEXT_BYTES) for _ in range(count)]
    yield sets
    _spare_buffers.extendleft(reversed(sets))


class Scanner:
    """The scan of one path's candidates. Files found changed are flagged in the pieces.

    Given `in_turn`, it prints the files in order, and calls that with each changed one.
    """

    def __init__(
        self,
        tree: Tree,
        found: Candidates,
        style: Style,
        matcher: Matcher,
        printer: FilePrinter,
        in_turn: Callable[[int], None] | None = None,
    ) -> None:
        self._paths, self._pieces, self._printer = tree.paths, found.pieces, printer
        self._style, self._matcher, self._in_turn = style.record, matcher, in_turn
        self._claimed = array("q", [0])
        self._prefix = array("B", found.scope.printed_prefix)
        self._task = task = dict.fromkeys(scan.TASK_FIELDS, 0)
        task["descriptor"], task["open_flags"] = files.NOT_OPEN, OPEN_FLAGS | KEEP_ACCESS_TIME
        if found.chosen.links:  # the stamp still shows whether the right file was opened
            task["open_flags"] &= ~getattr(os, "O_NOFOLLOW", 0)
        task["root"], task["skip"] = tree.descriptor, found.scope.skip
        task["prefix"], task["prefix_size"] = address_of(self._prefix), len(self._prefix)
        task["in_order"] = in_turn is not None
        blocks = int(self._pieces["blocks"].sum())
        self._threads = 1 if in_turn else max(min(blocks // _BLOCKS_PER_THREAD, _MAX_THREADS), 1)
        self._is_long = blocks > _LONG_SCAN_BLOCKS
        task["claimed"] = address_of(self._claimed)
        task["share"] = min(
            len(self._pieces) // (_SHARES_PER_THREAD * self._threads) + 1, _MAX_SHARE
        )
        self._finished: list[NDArray[np.void]] = []
        self._errors: list[Exception] = []

    def run(self, totals: dict[str, int], *, gives_way: bool = False) -> None:
        """Adds to `totals`. With `gives_way`, a long scan runs at a low priority."""
        pieces = self._pieces
        text_bytes = max_spans = int((pieces["end"] - pieces["lead"]).max(initial=0))
        if text_bytes > _TEXT_BYTES:
            max_spans = int((pieces["end"] - pieces["start"]).max())
        with _borrowed(self._threads, text_bytes, max_spans) as (own, *others):
            helpers = []
            try:
                if gives_way and self._is_long:
                    # New threads, since one cannot have its priority back.
                    with ThreadPoolExecutor(self._threads, "low scan", give_way) as pool:
                        pool.map(self._work, (own, *others))
                else:
                    for buffers in others:
                        helpers.append(_helpers.submit(self._work, buffers))
                    self._work(own)
            finally:
                self._claimed[0] = len(pieces)
                for helper in helpers:
                    if not helper.cancel():
                        helper.result()
        if self._errors:
            raise self._errors[0]
        for task in self._finished:
            for name, count in zip(TOTALS, task.item()[-len(TOTALS) :], strict=True):
                totals[name] += count

    def _work(self, buffers: _Buffers) -> None:
        task = from_integers(self._task.values(), scan.TASK)
        try:
            self._scan(task, buffers)
        except Exception as error:
            self._errors.append(error)
        finally:
            if (descriptor := task[0]["descriptor"]) != files.NOT_OPEN:
                files.close_from_python(int(descriptor))
            self._finished.append(task)

    def _scan(self, task: NDArray[np.void], buffers: _Buffers) -> None:
        printer, state, out = self._printer, task[0], buffers.out
        literals = self._matcher.literal_records()
        self._matcher.load_regex(buffers.regex)
        has_turn = False
        try:
            while not (state["is_done"] or self._errors):
                began_at, changed = state["next"], state["files_changed"]
                size = scan.scan_pieces(
                    task, self._style, buffers.cursors, literals, buffers.regex, self._pieces,
                    self._paths.names, self._paths.starts, buffers.scratch, buffers.text,
                    buffers.spans, out,
                )  # fmt: skip
                if state["failed"]:
                    raise NeedsScan("a file could not be read to its end")
                if printer.output.gone:
                    raise BrokenPipeError
                if size:
                    has_turn = has_turn or printer.turn.acquire()
                    printer.write(out.data[:size])
                if self._in_turn and state["files_changed"] > changed:
                    self._in_turn(self._pieces[state["next"] - 1]["path"])
                if state["descriptor"] != files.NOT_OPEN:
                    if not size and state["next"] == began_at:
                        out = mapped_zeros(4 * len(out), np.uint8)  # one line prints more than fits
                elif has_turn:
                    has_turn = False
                    printer.turn.release()
        finally:
            if has_turn:
                printer.turn.release()
