"""Making text from files safe to show, on a terminal or to a model."""

import codecs
import contextlib
import os
import re
from itertools import islice
from typing import Any, TextIO

from hayfork.system.files import open_to_read

# Control characters except tab and newline, bidirectional marks, and bytes that were not UTF-8.
UNSAFE = "\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
LEGACY_ENCODINGS = (
    "cp1252", "cp1250", "cp1251", "koi8-r", "cp1253", "cp1254", "cp1255", "cp1256", "cp874",
    "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949",
)  # fmt: skip
_EVIDENCE = re.compile(rb"[A-Za-z]{0,20}+[\x80-\xff][@-\xff]{0,200}")
# As Python, Ruby, editors, XML, HTML and CSS write it.
_DECLARATION = re.compile(rb"""(?i)(?:coding[:=]|charset=|@charset)[ \t]*["']?([\w-]{2,20})""")
_DECLARATION_BYTES = 1024
# Python's other codecs, such as UTF-7 and EBCDIC, would change the text's ASCII.
_DECLARABLE = re.compile(r"iso8859|cp(?!875)(?:[4789]..|125.)$|mac-|koi8|euc|gb|big5|shift_jis")
_MAX_EVIDENCE = 500  # words


def printable(text: str) -> str:
    """On one line, with each unsafe character written as an escape."""
    return re.sub(f"[{UNSAFE}\n\u2028\u2029]", _escape, text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class PrintableStream:
    """Escapes all that is printed to a stream, so that no message has to remember to."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable_lines(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _escape(found: re.Match[str]) -> str:
    is_byte = "\udc80" <= found[0] <= "\udcff"
    return f"\\x{ord(found[0]) & 0xFF:x}" if is_byte else ascii(found[0])[1:-1]


def decode(data: bytes) -> str:
    """A file's text, whatever its encoding, with a newline at the end of each line."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    faults = 0 if "\0" in text else text.count("\ufffd")
    # A few stray bytes do not make it another encoding.
    if faults and 3 * faults > len(text) - len(text.encode("ascii", "ignore")):
        text = _as_declared(data) or data.decode(_guessed_encoding(data), "replace")
    text = text.replace("\r\n", "\n")
    return text if "\n" in text[:-1] else text.replace("\r", "\n")


def _as_declared(data: bytes) -> str:
    """Empty unless the file names a legacy encoding, and is valid in it."""
    for name in _DECLARATION.findall(data[:_DECLARATION_BYTES]):
        with contextlib.suppress(LookupError, ValueError):
            # Files that say Latin-1 are mostly in Windows' superset of it.
            encoding = re.sub("^iso8859-1$", "cp1252", codecs.lookup(name.decode()).name)
            if _DECLARABLE.match(encoding):
                return data.decode(encoding)
    return ""


def _guessed_encoding(data: bytes) -> str:
    import chardet

    # The rest of the code is ASCII in each of them, and would drown the evidence.
    evidence = b" ".join(each[0] for each in islice(_EVIDENCE.finditer(data), _MAX_EVIDENCE))
    return chardet.detect(evidence, include_encodings=LEGACY_ENCODINGS)["encoding"] or "utf-8"


def start_of(file: str, size_bytes: int) -> bytes:
    with contextlib.suppress(OSError):
        descriptor = open_to_read(file)
        try:
            return os.read(descriptor, min(size_bytes, os.fstat(descriptor).st_size))
        finally:
            os.close(descriptor)
    return b""
