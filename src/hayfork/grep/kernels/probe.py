"""Finding the pieces of one segment that may match a plan.

A set of blocks is a row of bits. Only the words that cover the searched paths are worked on.
"""

import numpy as np
from numpy.typing import NDArray

from hayfork.compiler import inlined, kernel, part
from hayfork.grep.kernels.extract import pair_bit, signature_bit, trigram_key
from hayfork.grep.kernels.grams import PAIRS
from hayfork.grep.kernels.machine import (
    address_of,
    count_bits,
    load_4_bytes,
    load_byte,
    lowest_bit,
)

# A program is rows of (operation, start, end) in postfix order. A trait's `start` is its bit.
# After a text's end comes its exact spelling, if that is known, and then a NUL.
PUSH_TEXT, PUSH_TRAIT, AND, OR = range(4)
# The rows of a stack: the blocks of the searched paths, a list of words, and then the program's
# working rows, of which the first ends up with the result.
_WITHIN, _LIST, RESULT = range(3)
# Long runs are cut, so that a search needs little memory however large the file.
_PIECE_BYTES = 128 << 10
_WORDS_PER_LINE = 16  # in a cache line and the adjacent line that is prefetched
_MAX_PAIRS = 4  # of one text
_SLASH = ord("/")


@inlined
def _has(bits: NDArray[np.int64], row: int, number: int) -> bool:
    return bool(bits[row, number >> 6] >> (number & 63) & 1)


@part
def _intersect_files(
    key: int,
    keys: NDArray[np.int32],
    offsets: NDArray[np.int32],
    postings: NDArray[np.uint8],
    files: NDArray[np.uint8],
    size: int,
) -> None:
    """Keep in the bitmap `files[0]` the files that have the trigram. `files[1]` is scratch."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    start = end = 0
    if low < len(keys) and keys[low] == key:
        start, end = offsets[low], offsets[low + 1]
    if end - start == size:
        for i in range(size):
            files[0, i] &= postings[np.uint64(start + i)]
        return
    for i in range(size):
        files[1, i] = 0
    file = 0
    while start < end:
        gap = int(postings[start])
        start += 1
        if gap >= 0x80:
            gap = (gap & 0x7F) << 8 | postings[start]
            start += 1
        file += gap
        files[1, file >> 3] |= 1 << (file & 7)
    for i in range(size):
        files[0, i] &= files[1, i]


@inlined
def _next_block(bits: NDArray[np.int64], row: int, block: int, blocks: int) -> int:
    """The first set bit from `block` on, or `blocks`."""
    while block < blocks:
        later = bits[row, block >> 6] >> (block & 63)
        if later:
            return min(block + lowest_bit(later), blocks)
        block = (block | 63) + 1
    return blocks


@inlined
def _end_of_file(files: NDArray[np.void], number: int, blocks: int) -> int:
    return files[number + 1].first_block if number + 1 < len(files) else blocks


@inlined
def _fill(bits: NDArray[np.int64], row: int, start: int, end: int, value: int) -> None:
    """`value` is 0 or -1."""
    while start < end:
        stop = min((start | 63) + 1, end)
        mask = -1 << (start & 63) & ~(-2 << ((stop - 1) & 63))
        bits[row, start >> 6] = bits[row, start >> 6] & ~mask | value & mask
        start = stop


@part
def _spread_over_files(
    stack: NDArray[np.int64],
    row: int,
    first: int,
    end: int,
    file_of_block: NDArray[np.uint16],
    files: NDArray[np.void],
) -> None:
    block = _next_block(stack, row, first, end)
    while block < end:
        number = file_of_block[block]
        last = _end_of_file(files, number, len(file_of_block))
        _fill(stack, row, files[number].first_block, last, -1)
        block = _next_block(stack, row, last, end)


@part
def _files_before(
    paths: NDArray[np.uint8], starts: NDArray[np.int32], base: int, inclusive: bool
) -> int:
    """How many files sort before the NUL-terminated path, or before the end of what is in it."""
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) >> 1
        own, other = address_of(paths) + starts[middle], base
        while load_byte(other) and load_byte(other) == load_byte(own):
            own, other = own + 1, other + 1
        left, right = load_byte(own), load_byte(other)
        # As in `PathTable.order`, a slash sorts before any other byte.
        left, right = left if left != _SLASH else 0, right if right != _SLASH else 0
        if inclusive and not load_byte(other):
            is_before = not left or other == base
        else:
            is_before = left < right or (not load_byte(own) and load_byte(other) != 0)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@part
def _allow_paths(
    stack: NDArray[np.int64],
    bases: NDArray[np.uint8],
    paths: NDArray[np.uint8],
    starts: NDArray[np.int32],
    files: NDArray[np.void],
    blocks: int,
) -> tuple[int, int]:
    """Set `stack[_WITHIN]`. Returns its first block, and the one after its last."""
    for i in range(stack.shape[1]):
        stack[_WITHIN, i] = 0
    first, end = blocks, 0
    for at in range(len(bases)):
        if not at or not bases[at - 1]:
            low = _files_before(paths, starts, address_of(bases) + at, False)
            high = _files_before(paths, starts, address_of(bases) + at, True)
            if low < high:
                start, stop = files[low].first_block, _end_of_file(files, high - 1, blocks)
                _fill(stack, _WITHIN, start, stop, -1)
                first, end = min(first, start), max(end, stop)
    return first, end


@part
def _push_text(
    stack: NDArray[np.int64],
    row: int,
    low: int,
    high: int,
    text: int,
    size: int,
    signatures: NDArray[np.int64],
) -> int:
    """The blocks whose signatures allow the text, and how many they are."""
    bits, within, listed = stack[row, low:high], stack[_WITHIN, low:high], stack[_LIST]
    left = 0
    for i in range(len(bits)):
        bits[i] = within[i]
        left += bits[i] != 0
    # Neighbouring 4-grams tend to occur together, so they are taken in strides.
    grams, done = size - 3, 0
    stride = 5 if grams % 5 else 7 if grams % 7 else 3
    while done < grams and left * _WORDS_PER_LINE > len(bits):
        gram = signatures[signature_bit(load_4_bytes(text + done * stride % grams)), low:high]
        left, done = 0, done + 1
        for i in range(len(bits)):
            bits[i] &= gram[i]
            left += bits[i] != 0
    # From here on, most cache lines of a row need not be fetched.
    left = 0
    for i in range(len(bits)):
        listed[left] = i
        left += bits[i] != 0
    exact = text + size
    while left and done < grams + _MAX_PAIRS:
        if done < grams:
            bit = signature_bit(load_4_bytes(text + done * stride % grams))
        elif load_byte(exact) and load_byte(exact + 1):
            bit, exact = pair_bit(load_byte(exact), load_byte(exact + 1)), exact + 1
            if bit < PAIRS:
                continue
        else:
            break
        gram, kept, done = signatures[bit, low:high], 0, done + 1
        for place in range(left):
            word = listed[kept] = listed[place]
            bits[word] &= gram[word]
            kept += bits[word] != 0
        left = kept
    count = 0
    for place in range(left):
        count += count_bits(bits[listed[place]])
    return count


@kernel
def find_pieces(
    program: NDArray[np.int64],
    texts: NDArray[np.uint8],
    whole_files: bool,
    lines_before: int,
    lines_after: int,
    bases: NDArray[np.uint8],
    stack: NDArray[np.int64],
    allowed: NDArray[np.int64],
    holders: NDArray[np.uint8],
    paths: NDArray[np.uint8],
    path_starts: NDArray[np.int32],
    files: NDArray[np.void],
    blocks: NDArray[np.void],
    file_of_block: NDArray[np.uint16],
    keys: NDArray[np.int32],
    offsets: NDArray[np.int32],
    postings: NDArray[np.uint8],
    signatures: NDArray[np.int64],
    path_ids: NDArray[np.int32],
    pieces: NDArray[np.void],
    count: int,
) -> int:
    """Append the pieces that may match under the NUL-terminated `bases`. Returns the new count.

    With `whole_files`, the texts may lie in different blocks of a file. `allowed` has a row for
    each text that the pieces are to have a bit for.
    """
    first, end = _allow_paths(stack, bases, paths, path_starts, files, len(blocks))
    if first >= end:
        return count
    low, high, top, number = first >> 6, (end + 63) >> 6, RESULT - 1, 0
    for step in range(len(program)):
        operation, start, stop = program[step, 0], program[step, 1], program[step, 2]
        if operation >= AND:
            top -= 1
            _combine(stack[top, low:high], stack[top + 1, low:high], operation)
            continue
        top += 1
        text, bits = address_of(texts) + start, stack[top, low:high]
        if operation == PUSH_TRAIT:
            for i in range(len(bits)):
                bits[i] = stack[_WITHIN, low + i] & signatures[start, low + i]
            continue
        # A trigram's postings are worth looking up for each block that they may save.
        left = _push_text(stack, top, low, high, text, stop - start, signatures)
        if len(keys) and left >= stop - start - 2:
            for i in range(holders.shape[1]):
                holders[0, i] = 0xFF
            for address in range(text, text + stop - start - 2):
                key = trigram_key(load_4_bytes(address))
                _intersect_files(key, keys, offsets, postings, holders, (len(files) + 7) >> 3)
            _keep_holders(stack, top, first, end, holders, file_of_block, files)
        if whole_files:
            _spread_over_files(stack, top, first, end, file_of_block, files)
        if number < len(allowed):
            for i in range(len(bits)):
                allowed[number, low + i] = bits[i]
            number += 1
    return _cut_pieces(
        stack, RESULT if len(program) else _WITHIN, first, end, allowed, file_of_block, files,
        blocks, path_ids, lines_before, lines_after, pieces, count,
    )  # fmt: skip


@part
def _combine(bits: NDArray[np.int64], others: NDArray[np.int64], operation: int) -> None:
    for i in range(len(bits)):
        bits[i] = bits[i] & others[i] if operation == AND else bits[i] | others[i]


@part
def _keep_holders(
    stack: NDArray[np.int64],
    row: int,
    first: int,
    end: int,
    holders: NDArray[np.uint8],
    file_of_block: NDArray[np.uint16],
    files: NDArray[np.void],
) -> None:
    block = _next_block(stack, row, first, end)
    while block < end:
        number = file_of_block[block]
        last = _end_of_file(files, number, len(file_of_block))
        if not holders[0, number >> 3] >> (number & 7) & 1:
            _fill(stack, row, block, last, 0)
        block = _next_block(stack, row, last, end)


@part
def _cut_pieces(
    stack: NDArray[np.int64],
    row: int,
    first: int,
    end: int,
    allowed: NDArray[np.int64],
    file_of_block: NDArray[np.uint16],
    files: NDArray[np.void],
    blocks: NDArray[np.void],
    path_ids: NDArray[np.int32],
    lines_before: int,
    lines_after: int,
    pieces: NDArray[np.void],
    count: int,
) -> int:
    """Append the row's blocks, with their context, to `pieces`."""
    block = _next_block(stack, row, first, end)
    while block < end:
        number = file_of_block[block]
        file, last = files[number], _end_of_file(files, number, len(blocks))
        if path_ids[number] < 0:  # a newer segment has replaced it
            block = last
        context_end = 0  # the line after the last one that context may need
        while block < last and (_has(stack, row, block) or blocks[block].line < context_end):
            piece = pieces[count]
            count += 1
            piece.path, piece.flags = path_ids[number], file.flags
            piece.stamp, piece.size = file.stamp, file.size
            piece.start, piece.line = blocks[block].start, blocks[block].line
            piece.blocks = piece.widest = 0
            piece.texts = -1 << len(allowed)
            lead = block
            while lead > file.first_block and piece.line - blocks[lead].line < lines_before:
                lead -= 1
            piece.lead, piece.end = blocks[lead].start, piece.start
            while block < last and piece.end - piece.start < _PIECE_BYTES:
                if _has(stack, row, block):
                    for text in range(len(allowed)):
                        piece.texts |= (allowed[text, block >> 6] >> (block & 63) & 1) << text
                    if block + 1 < last:
                        context_end = blocks[block + 1].line + lines_after
                elif blocks[block].line >= context_end:
                    break
                block += 1
                stop = blocks[block].start if block < last else file.size
                piece.blocks += 1
                piece.widest = max(piece.widest, stop - piece.end)
                piece.end = stop
        block = _next_block(stack, row, block, end)
    return count


@kernel
def keep_pieces(
    pieces: NDArray[np.void], wanted: NDArray[np.bool_], barred: int, kept: NDArray[np.void]
) -> int:
    """Copy those of the wanted files that have none of the `barred` flags. Returns how many."""
    count = 0
    for i in range(len(pieces)):
        path = pieces[i].path
        if path < len(wanted) and wanted[path] and not pieces[i].flags & barred:
            kept[count] = pieces[i]
            count += 1
    return count
