"""Checksums that show stored data to be intact before it is reused or copied."""

import sqlite3

import xxhash

from hayfork.semantic.store.schema import KEY_BYTES

_OF_FILE = f"""
SELECT CAST(
    hex(path) || ' ' || hex(digest) || ' ' || reason || ' ' || language || ' ' || role || ' '
    || name_words || ' ' || first_chunk || ' ' || hex(keys) || ' ' || hex(lengths) AS BLOB
), CAST((
    SELECT group_concat(
        id || ' ' || file || ' ' || start_line || ' ' || end_line || ' ' || kind || ' ' || symbol
        || ' ' || defines || ' ' || types || ' ' || symbols || ' ' || text
    ) FROM chunks WHERE id >= first_chunk AND id < first_chunk + length(keys) / {KEY_BYTES}
) AS BLOB) FROM files WHERE id = ?
"""
# The tables in which FTS5 keeps `postings`, and the schema, which says how it splits terms.
_OF_POSTINGS = (
    "SELECT id, CAST(block AS BLOB) FROM postings_data",
    "SELECT 0, CAST(group_concat(segid || ' ' || hex(term) || ' ' || pgno) AS BLOB) "
    "FROM postings_idx",
    "SELECT 0, CAST(k || ' ' || v AS BLOB) FROM postings_config",
    "SELECT 0, CAST(sql AS BLOB) FROM sqlite_master",
)


def file_checksum(database: sqlite3.Connection, file: int) -> bytes:
    """Of a row of `files` and its chunks, less the columns that change."""
    parts = database.execute(_OF_FILE, [file]).fetchone() or ()
    return xxhash.xxh3_64_digest(b"".join(filter(None, parts)))


def postings_checksum(database: sqlite3.Connection) -> bytes:
    """It takes about a millisecond for each 2,000 chunks."""
    digest = xxhash.xxh3_64()
    for query in _OF_POSTINGS:
        for number, block in database.execute(query):
            digest.update(f"{number} ".encode())
            digest.update(block or b"")
    return digest.digest()


def recorded_postings_checksum(database: sqlite3.Connection) -> object:
    """None from a change to the postings until the end of that run of writes."""
    return database.execute("SELECT max(value) FROM meta WHERE name = 'postings'").fetchone()[0]
