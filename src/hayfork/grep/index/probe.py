"""Asking segments which pieces of which files may match a plan."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.index.arrays import as_array, from_integers, mapped_zeros, take
from hayfork.grep.index.paths import nul_terminated
from hayfork.grep.index.segment import MAX_FILES
from hayfork.grep.index.snapshot import Layer
from hayfork.grep.kernels import probe as kernels
from hayfork.grep.kernels.records import PIECE
from hayfork.grep.pattern.query import And, Plan, Text, Trait

# A prefix of a required text is required too, and more n-grams than these prune no better.
_MAX_TEXT_BYTES = 64
_MAX_MARKED_TEXTS = 63
# After a search with few pieces their buffer is kept, since mapping a new one is slow.
_FEW_PIECES = 4096
_spare_room: deque[NDArray[np.void]] = deque(maxlen=1)


class Probe:
    """A plan, compiled for the kernels. `context` is the lines to read before and after a match."""

    def __init__(
        self, plan: Plan, context: tuple[int, int] = (0, 0), *, whole_files: bool = False
    ) -> None:
        self.texts: list[Text] = []  # in the order of a piece's bits
        self._steps: list[int] = []
        self._joined = bytearray()
        self._depth = kernels.RESULT + self._compile(plan)
        del self.texts[_MAX_MARKED_TEXTS:]
        program = from_integers(self._steps, np.int64).reshape(-1, 3)
        self._arguments = program, as_array(bytes(self._joined)), whole_files, *context

    def pieces(self, layers: Sequence[Layer], bases: Iterable[bytes] = (b"",)) -> NDArray[np.void]:
        """Those in or below these paths. The pieces of one file are together, in order."""
        sizes = [len(layer.segment.blocks) for layer in layers]
        room, count, words = take(_spare_room), 0, max(sizes, default=0) // 64 + 1
        if room is None or len(room) < sum(sizes):
            room = mapped_zeros(sum(sizes), PIECE)
        shared = (
            *self._arguments, as_array(nul_terminated(bases)),
            np.empty((self._depth, words), np.int64), np.empty((len(self.texts), words), np.int64),
            np.empty((2, MAX_FILES // 8 + 1), np.uint8),
        )  # fmt: skip
        for layer in layers:
            each = layer.segment
            count = kernels.find_pieces(
                *shared, each.paths, each.path_starts, each.files, each.blocks, each.file_of_block,
                each.keys, each.offsets, each.postings, each.signatures, layer.path_ids, room,
                count,
            )  # fmt: skip
        if count > _FEW_PIECES:
            return room[:count]
        found = np.frombuffer(bytearray(room[:count].tobytes()), PIECE)  # `copy` is slow on records
        _spare_room.append(room)
        return found

    def _compile(self, plan: Plan) -> int:
        """Append the plan's steps, and return how deep a stack they need."""
        if isinstance(plan, Text):
            start = len(self._joined)
            self._joined += plan.value[:_MAX_TEXT_BYTES]
            self._steps += kernels.PUSH_TEXT, start, len(self._joined)
            self._joined += plan.exact[:_MAX_TEXT_BYTES] + b"\0"
            self.texts.append(plan)
            return 1
        if isinstance(plan, Trait):
            self._steps += kernels.PUSH_TRAIT, plan.bit, 0
            return 1
        depth = self._compile(plan.parts[0]) if plan.parts else 0
        for part in plan.parts[1:]:
            depth = max(depth, 1 + self._compile(part))
            self._steps += kernels.AND if isinstance(plan, And) else kernels.OR, 0, 0
        return depth


def pieces_of(
    pieces: NDArray[np.void], wanted: NDArray[np.bool_], barred: int = 0
) -> NDArray[np.void]:
    """A copy of those of the wanted files that have none of the `barred` flags."""
    kept = np.empty(len(pieces), PIECE)
    return kept[: kernels.keep_pieces(pieces, wanted, barred, kept)]
