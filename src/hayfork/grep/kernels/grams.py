"""Trigrams' keys, and the bits of a block's signature. A sandbox runs this too, with no Numba."""

TRIGRAM_BITS = 18
GRAM_BITS = 4096  # one for each hash of a 4-gram
# Then come the block's traits, for patterns with no fixed text: which bytes it holds, which ASCII
# bytes end its lines, and how many times LENGTH_STEP its longest line reaches.
HOLDS, ENDS_LINE, LONG_AS = GRAM_BITS, GRAM_BITS + 256, GRAM_BITS + 384
BEYOND_ASCII = HOLDS + 0x80  # set by every byte from there up
LENGTH_STEP, LENGTH_STEPS = 10, 64
# The last are for hashes of the pairs of bytes that folded n-grams say least about: a capital and
# a letter, or two that are no letters. Other pairs are in most blocks, and would fill the bits.
PAIRS = LONG_AS + LENGTH_STEPS
SIGNATURE_BITS = PAIRS + 1024
SPREAD = 0x9E3779B1


def trigram_key(four_bytes: int) -> int:
    return ((four_bytes & 0xFFFFFF) * SPREAD & 0xFFFFFFFF) >> (32 - TRIGRAM_BITS)


def signature_bit(four_bytes: int) -> int:
    return (four_bytes * SPREAD & 0xFFFFFFFF) >> 20


def pair_bit(first: int, second: int) -> int:
    """Below PAIRS if only the first byte is noted."""
    leads, follows = (first | 0x20) - 97 & 0xFF < 26, (second | 0x20) - 97 & 0xFF < 26
    is_noted = (leads == follows) & (first - 97 & 0xFF >= 26)
    hashed = PAIRS + (((first << 8 | second) * SPREAD & 0xFFFFFFFF) >> 22)
    return hashed if is_noted else HOLDS + first
