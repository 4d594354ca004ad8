"""What ranking knows of a file's code besides its words: each chunk's kind, branches and names.

A file's record has a `_HEAD` for each chunk, and then each chunk's names as 32-bit hashes: first
those that it uses, then those that it defines. It is read only for the best files of a question.
"""

import enum
import posixpath
import re
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.chunking.records import Chunk
from hayfork.syntax.nodes import FUNCTION_KINDS

_HEAD = struct.Struct("4B")  # its `Kind`, its branches, and how many names it uses and defines
_MOST = 255
_DECLARED_KINDS = ("interface", "type", "trait")
# A name that is called, or is written as types are.
_USED = re.compile(rb"\b(?:[A-Z][\w$]++|[a-z_][\w$]++(?=!? ?[(<]))")
_QUOTED_IMPORT = re.compile(
    r"""(?:from|require\w{0,9}|import|include)[ (]{1,2}['"<](?:@[\w-]*/|~/)?([\w./-]{1,200})['">]"""
)
_DOTTED_IMPORT = re.compile(
    r"\n[ \t]*+(?:from (\.{0,9}+)([\w.]{0,200}+) import (\([^()]{0,5000}|.{0,500})"
    r"|(?:(?:pub\S* )?(?:use|mod)|import(?: static)?) (?:crate::|super::|self::)*+"
    r"([\w.:\\]{0,200}+)(?:(?<=::)(\{[^;]{0,2000})|[;,\n]| as | +#))"
)
_ENDING = re.compile(r"(?:/index)?(?:\.(?:[cm]?[jt]sx?|vue|svelte|h|hh|[hc]pp|c|rb|php|dart))?$")
_MAX_IMPORTS = 500
_BRANCH = re.compile(
    rb"\n[ \t}]*+(?:if|else|elif|for|while|switch|case|match|catch|except|throw|raise)\b"
)


class Kind(enum.IntEnum):
    """The values are stored."""

    LOOSE = 0  # outside every definition, as imports are
    FUNCTION = 1
    SAME_FUNCTION = 2  # as that of the chunk before
    DECLARATION = 3  # an interface or a type's alias
    OTHER = 4


class Names(NamedTuple):
    chunks: NDArray[np.intp]
    hashes: NDArray[np.uint32]


class Structure(NamedTuple):
    """Of several files, whose chunks are numbered together from 0."""

    kinds: NDArray[np.uint8]
    branches: NDArray[np.uint8]
    used: Names
    defined: Names


def list_imports(text: str) -> bytes:
    """Between spaces, each as a path with no extension. One from the file's folder starts `.`."""
    found = [_ENDING.sub("", path) for path in _QUOTED_IMPORT.findall(text)]
    for dots, package, members, path, group in _DOTTED_IMPORT.findall(f"\n{text}\n"):
        start = "./" + "../" * (len(dots) - 1) if dots else ""
        module = start + "/".join(re.findall(r"\w+", package or path))
        names = re.findall(r"\b[a-z_]\w*", members or group)
        found += [module, *(posixpath.join(module, name) for name in names)]
    distinct = list(dict.fromkeys(filter(None, found)))
    return " ".join(distinct[:_MAX_IMPORTS]).encode(errors="replace")


def pack_structure(chunks: Sequence[Chunk]) -> bytes:
    heads, hashes = [], []
    for number, chunk in enumerate(chunks):
        text = f"\n{chunk.text}".encode(errors="replace")
        defined = {zlib.crc32(name.encode(errors="replace")) for name in chunk.defines}
        used = set(map(zlib.crc32, _USED.findall(text))) - defined
        names = sorted(used)[:_MOST], sorted(defined)[:_MOST]
        kind = _kind(chunk, chunks[number - 1].symbol if number else None)
        heads.append(_HEAD.pack(kind, min(len(_BRANCH.findall(text)), _MOST), *map(len, names)))
        hashes += [*names[0], *names[1]]
    return b"".join(heads) + struct.pack(f"<{len(hashes)}I", *hashes)


def _kind(chunk: Chunk, symbol_before: str | None) -> Kind:
    if chunk.kind in FUNCTION_KINDS:
        return Kind.SAME_FUNCTION if chunk.symbol == symbol_before else Kind.FUNCTION
    if chunk.kind in _DECLARED_KINDS:
        return Kind.DECLARATION
    return Kind.OTHER if chunk.kind else Kind.LOOSE


def is_sound(record: bytes, chunk_count: int) -> bool:
    heads = record[: chunk_count * _HEAD.size]
    names = sum(heads[2 :: _HEAD.size]) + sum(heads[3 :: _HEAD.size])
    return len(record) == chunk_count * _HEAD.size + names * 4 and record[0] != Kind.SAME_FUNCTION


def unpack_structure(records: Sequence[bytes], chunk_counts: NDArray[np.intp]) -> Structure:
    parts = list(zip(records, (chunk_counts * _HEAD.size).tolist(), strict=True))
    heads = np.frombuffer(b"".join(record[:end] for record, end in parts), np.uint8)
    heads = heads.reshape(-1, _HEAD.size)
    hashes = np.frombuffer(b"".join(record[end:] for record, end in parts), "<u4")
    chunks, is_defined = np.divmod(np.arange(2 * len(heads)).repeat(heads[:, 2:].ravel()), 2)
    used, defined = (Names(chunks[on], hashes[on]) for on in (is_defined == 0, is_defined == 1))
    return Structure(heads[:, 0], heads[:, 1], used, defined)
