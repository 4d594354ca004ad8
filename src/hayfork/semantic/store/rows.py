"""What the store keeps of a file. Working that out is most of the cost, and needs no store."""

import struct
from typing import NamedTuple

import msgspec

from hayfork.semantic.chunking.chunker import chunk_file, chunk_notebook
from hayfork.semantic.chunking.passages import passage_key
from hayfork.semantic.chunking.records import Chunk, ChunkSymbol
from hayfork.semantic.roles import role_of
from hayfork.semantic.store.schema import StoreDamagedError
from hayfork.semantic.store.structure import list_imports, pack_structure
from hayfork.semantic.store.terms import PART, chunk_terms, file_name, path_terms
from hayfork.syntax.languages import language_of
from hayfork.syntax.notebooks import is_notebook, read_notebook

CHUNK_COLUMNS = "start_line, end_line, kind, symbol, names, text"
ChunkRow = tuple[int, int, str, str, bytes, str]
_NAMES = msgspec.json.Decoder(tuple[tuple[str, ...], tuple[str, ...], tuple[ChunkSymbol, ...]])


class FileText(NamedTuple):
    path: str
    stamp: int
    digest: bytes
    reason: str  # why it is left out
    text: str


class Rows(NamedTuple):
    """The tables' columns in order, less those that hold a path or an id."""

    path: str
    file: tuple[int, bytes, str, str, int, int]
    keys: bytes
    lengths: bytes
    chunks: list[ChunkRow]
    terms: list[str]
    structure: tuple[bytes, bytes]


def rows_of(reading: FileText) -> Rows:
    path, stamp, digest, reason, text = reading
    if text and is_notebook(path) and (notebook := read_notebook(text)):
        language, chunks = notebook.language, chunk_notebook(path, notebook)
    else:
        language = language_of(path, text)
        chunks = chunk_file(path, text, language)
    terms, lengths = terms_of(chunks)
    role, name_words = role_of(path, language, text, chunks), len(PART.findall(file_name(path)))
    return Rows(
        path,
        (stamp, digest, reason, language, int(role), name_words),
        struct.pack(f"<{len(chunks)}q", *map(passage_key, chunks)),
        struct.pack(f"<{len(chunks)}i", *lengths),
        list(map(_row_of, chunks)),
        terms,
        (list_imports(text), pack_structure(chunks)),
    )


def terms_of(chunks: list[Chunk]) -> tuple[list[str], list[int]]:
    """For each of a file's chunks, its terms and how many of them are its body's."""
    spelled = list(map(chunk_terms, chunks))
    terms = [each for each, _ in spelled]
    if terms:
        terms[0] += " " + path_terms(chunks[0].path)
    return terms, [length for _, length in spelled]


def chunk_of(path: str, row: ChunkRow) -> Chunk:
    start_line, end_line, kind, symbol, names, text = row
    try:
        return Chunk(path, start_line, end_line, text, kind, symbol, *_NAMES.decode(names))
    except (ValueError, TypeError) as error:
        raise StoreDamagedError(error) from error


def _row_of(chunk: Chunk) -> ChunkRow:
    names = msgspec.json.encode([chunk.defines, chunk.types, chunk.symbols])
    return chunk.start_line, chunk.end_line, chunk.kind, chunk.symbol, names, chunk.text
