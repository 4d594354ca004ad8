"""Asking segments which pieces of which files may match a plan."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.index.arrays import as_array, from_integers, mapped_zeros, take
from hayfork.grep.index.snapshot import Layer
from hayfork.grep.kernels import probe as kernels
from hayfork.grep.kernels.records import PIECE
from hayfork.grep.pattern import ANY, And, Plan, Text

# A prefix of a required text is required too, and more n-grams than these prune no better.
_MAX_TEXT_BYTES = 64
# After a search with few pieces their buffer is kept, since mapping a new one is slow.
_FEW_PIECES = 4096
EVERYWHERE = np.zeros(0, np.bool_)
# A text this short rules out little: one 4-gram is in the signatures of a third of the blocks.
_WEAK_TEXT_BYTES = 4
_spare_room: deque[NDArray[np.void]] = deque(maxlen=1)


class Probe:
    """A plan, compiled for the kernels."""

    def __init__(self, plan: Plan, *, whole_files: bool) -> None:
        self._steps: list[int] = []
        self._text = bytearray()
        self.depth = kernels.FIRST_FREE + (0 if plan == ANY else self._compile(plan))
        program = from_integers(self._steps, np.int64).reshape(-1, 3)
        texts = as_array(bytes(self._text) + b"\0")  # a trigram is loaded as four bytes
        self.arguments = program, texts, whole_files
        self.allows_most_files = _is_weak(plan)

    def _compile(self, plan: Plan) -> int:
        """Append the plan's steps, and return how deep a stack they need."""
        if isinstance(plan, Text):
            start = len(self._text)
            self._text += plan.value[:_MAX_TEXT_BYTES]
            self._steps += kernels.PUSH_TEXT, start, len(self._text)
            return 1
        depth = self._compile(plan.parts[0])
        for part in plan.parts[1:]:
            depth = max(depth, 1 + self._compile(part))
            self._steps += kernels.AND if isinstance(plan, And) else kernels.OR, 0, 0
        return depth


def _is_weak(plan: Plan) -> bool:
    if isinstance(plan, Text):
        return len(plan.value) <= _WEAK_TEXT_BYTES
    return (all if isinstance(plan, And) else any)(map(_is_weak, plan.parts))


class Hits:
    """Where the signatures of some layers allow a match. `within` marks the paths to look at."""

    def __init__(
        self, probe: Probe, layers: Sequence[Layer], within: NDArray[np.bool_] = EVERYWHERE
    ) -> None:
        self._probe = probe
        self._stacks: list[tuple[Layer, NDArray[np.int64]]] = []
        found, count = np.empty(sum(len(layer.path_ids) for layer in layers), np.int32), 0
        for layer in layers:
            segment, before = layer.segment, count
            stack = np.empty((probe.depth, segment.signatures.shape[1]), np.int64)
            count = kernels.match_signatures(
                *probe.arguments, segment.signatures, segment.file_of_block, segment.files,
                layer.path_ids, within, stack, found, count,
            )  # fmt: skip
            if count > before:
                self._stacks.append((layer, stack))
        self.files = found[:count]

    def pieces(
        self, wanted: NDArray[np.bool_], lines_before: int = 0, lines_after: int = 0
    ) -> NDArray[np.void]:
        """The candidate pieces of the wanted files. Those of one file are together, in order."""
        blocks = sum(len(layer.segment.blocks) for layer, _ in self._stacks)
        pieces, count = take(_spare_room), 0
        if pieces is None or len(pieces) < blocks:
            pieces = mapped_zeros(blocks, PIECE)
        for layer, stack in self._stacks:
            segment = layer.segment
            holders = np.empty((2, (len(segment.files) + 7) // 8), np.uint8)
            if kernels.match_postings(
                *self._probe.arguments, segment.signatures, segment.keys, segment.offsets,
                segment.postings, segment.file_of_block, segment.files, layer.path_ids, wanted,
                holders, stack,
            ):  # fmt: skip
                count = kernels.cut_pieces(
                    stack, segment.file_of_block, segment.files, segment.blocks, layer.path_ids,
                    lines_before, lines_after, pieces, count,
                )  # fmt: skip
        if count > _FEW_PIECES:
            return pieces[:count]
        # `copy` is slow on records.
        found = np.frombuffer(bytearray(pieces[:count].tobytes()), PIECE)
        _spare_room.append(pieces)
        return found
