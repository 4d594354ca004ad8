"""Turning text into trigram postings and block signatures."""

import numpy as np
from numpy.typing import NDArray

from hayfork.compiler import Record, kernel, part
from hayfork.grep.kernels import grams
from hayfork.grep.kernels.grams import SIGNATURE_BITS
from hayfork.grep.kernels.machine import (
    LANES,
    address_of,
    equal_lanes,
    load_4_bytes,
    load_byte,
    lowest_bit,
    put_byte,
)
from hayfork.grep.kernels.records import FOLDED, NOT_UTF8
from hayfork.grep.kernels.text import INVALID, NEWLINE, decode_character, find_byte, line_end

_KELVIN_SIGN, _LONG_S = 0x212A, 0x017F
PAIR_COUNT = 1 << 16

# How much of a segment is filled, and where the file that is being added has got to.
PROGRESS = np.dtype([(name, "i8") for name in ("blocks", "postings", "offset", "line", "flags")])

trigram_key, signature_bit = part(grams.trigram_key), part(grams.signature_bit)
pair_bit = part(grams.pair_bit)


@part
def _fold(text: NDArray[np.uint8], start: int, end: int, progress: Record) -> int:
    """Fold text in place as the planner folds patterns. Returns its new end."""
    seen = np.uint8(0)
    for i in range(np.uint64(start), np.uint64(end)):
        byte = text[i]
        seen |= byte
        text[i] = byte | 0x20 if np.uint8(byte - 65) < 26 else byte
    if seen < 0x80:
        return end
    base = address_of(text)
    kept = start
    while start < end:
        point, size = decode_character(base + start, base + end)
        if point in (_KELVIN_SIGN, _LONG_S):
            progress.flags |= FOLDED
            text[kept] = 107 if point == _KELVIN_SIGN else 115
            kept += 1
        else:
            if point == INVALID:
                progress.flags |= NOT_UTF8
            for offset in range(size):
                text[kept] = text[start + offset]
                kept += 1
        start += size
    return kept


@part
def _note_traits(
    signatures: NDArray[np.int64], row: int, bit: int, start: int, end: int, pairs: int
) -> int:
    """Returns the number of line terminators."""
    seen = lines = longest = 0
    # Most pairs recur, so each is only marked at first. The last takes in a byte from beyond the
    # block, which only sets an extra bit.
    for address in range(start, end):
        put_byte(pairs + (load_4_bytes(address) & 0xFFFF), 1)
    for first in range(0, PAIR_COUNT, LANES):
        marked = equal_lanes(pairs + first, 1, 0)
        while marked:
            pair = first + lowest_bit(marked)
            marked &= marked - 1
            put_byte(pairs + pair, 0)
            seen |= pair & 0xFF
            signatures[np.uint64(row + grams.HOLDS + (pair & 0xFF))] |= bit
            signatures[np.uint64(row + pair_bit(pair & 0xFF, pair >> 8))] |= bit
    if seen >= 0x80:
        signatures[row + grams.BEYOND_ASCII] |= bit
    while start < end:
        stop = find_byte(start, end, NEWLINE)
        if stop > start:
            signatures[np.uint64(row + grams.ENDS_LINE + (load_byte(stop - 1) & 0x7F))] |= bit
        longest, lines, start = max(longest, stop - start), lines + (stop < end), stop + 1
    for steps in range(min(longest // grams.LENGTH_STEP + 1, grams.LENGTH_STEPS)):
        signatures[row + grams.LONG_AS + steps] |= bit
    return lines


@kernel
def add_text(
    text: NDArray[np.uint8],
    end: int,
    block_bytes: int,
    state: NDArray[np.void],
    blocks: NDArray[np.void],
    signatures: NDArray[np.int64],
    trigrams: NDArray[np.int32],
    last_file: NDArray[np.uint16],
    file_mark: int,
    pairs: NDArray[np.uint8],
) -> None:
    """Cut `text[:end]`, which is overwritten, into blocks, and note their n-grams.

    `signatures` holds 64 blocks to a row, a bit each. A trigram is appended to `trigrams`
    unless `last_file` says that the file numbered `file_mark` has it already. `pairs` is
    PAIR_COUNT zeros, and is left so.
    """
    progress = state[0]
    base = address_of(text)
    start, filled = 0, progress.postings
    while start < end:
        stop = line_end(base + start + block_bytes - 1, base + end) - base
        block = blocks[progress.blocks]
        block.start, block.line = progress.offset, progress.line
        progress.offset += stop - start
        row, bit = (progress.blocks >> 6) * SIGNATURE_BITS, 1 << (progress.blocks & 63)
        progress.line += _note_traits(
            signatures, row, bit, base + start, base + stop, address_of(pairs)
        )
        # The last 4-gram takes in a byte from beyond the block, which only sets an extra bit.
        for address in range(base + start, base + _fold(text, start, stop, progress) - 2):
            gram = load_4_bytes(address)
            signatures[np.uint64(row + signature_bit(gram))] |= bit
            key = np.uint64(trigram_key(gram))
            trigrams[np.uint64(filled)] = key
            filled += last_file[key] != file_mark  # a branch here would be unpredictable
            last_file[key] = file_mark
        progress.blocks += 1
        start = stop
    progress.postings = filled


@kernel
def measure_postings(
    trigrams: NDArray[np.int32], ends: NDArray[np.int64], table: NDArray[np.int32]
) -> None:
    """Count in `table[key, 0]` the bytes that each trigram's list takes as gaps."""
    start = 0
    for file in range(len(ends)):
        for i in range(start, ends[file]):
            key = np.uint64(trigrams[np.uint64(i)])
            table[key, 0] += 1 if file - table[key, 1] < 0x80 else 2
            table[key, 1] = file
        start = ends[file]


@kernel
def write_postings(
    trigrams: NDArray[np.int32],
    ends: NDArray[np.int64],
    table: NDArray[np.int32],
    out: NDArray[np.uint8],
) -> None:
    """`table[key]` starts as the list's offset and either 0, or -1 to ask for a bitmap."""
    start = 0
    for file in range(len(ends)):
        for i in range(start, ends[file]):
            key = np.uint64(trigrams[np.uint64(i)])
            if table[key, 1] < 0:
                out[np.uint64(table[key, 0] + (file >> 3))] |= 1 << (file & 7)
                continue
            gap = file - table[key, 1]
            at = address_of(out) + table[key, 0]
            if gap >= 0x80:
                at = put_byte(at, 0x80 | gap >> 8)
            table[key, 0] = put_byte(at, gap) - address_of(out)
            table[key, 1] = file
        start = ends[file]
