"""Printing results. On a terminal control characters are escaped; a pipe gets them as they are."""

import json
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields

from hayfork.navigation import labels
from hayfork.navigation.names import Name
from hayfork.navigation.records import Reference, Symbol
from hayfork.workspace.text import printable

_PATH, _NUMBER, _MATCH, _FAINT = "35", "32", "1;31", "2"


class Printer:
    """Each method gives lines with no newline at the end."""

    def __init__(self, options: Namespace, environ: Mapping[str, str], *, terminal: bool) -> None:
        self._options, self._terminal = options, terminal
        allowed = terminal and not environ.get("NO_COLOR") and environ.get("TERM") != "dumb"
        self._is_colored = options.color == "always" or (options.color == "auto" and allowed)
        self._has_headings = terminal and not options.vimgrep
        self._heading: str | None = None

    def definitions(self, symbols: Iterable[Symbol]) -> Iterator[str]:
        for each in symbols:
            if self._options.json:
                yield _as_json(each)
                continue
            if self._has_headings:
                label = self._painted(self._safe(labels.symbol_label(each)), _FAINT)
                yield from self._start_group(f"{self._path(each.path)}  {label}")
            rows = [(each.line, each.text)]
            if each.body is not None:
                rows = list(enumerate(each.body.split("\n"), each.start_line))
            for number, text in rows:
                is_name = number == each.line
                text = self._marked(text, each.name) if is_name else self._safe(text)
                yield self._row(each.path, number, each.column if is_name else 1, text)

    def references(self, references: Iterable[Reference]) -> Iterator[str]:
        if self._options.json:
            yield from map(_as_json, references)
            return
        word, is_each = Name.parse(self._options.subject).word, self._options.vimgrep
        for same in ([each] for each in references) if is_each else labels.by_line(references):
            first = same[0]
            yield from self._start_file(first.path)
            text = self._marked(first.text.strip() if self._has_headings else first.text, word)
            yield self._row(first.path, first.line, first.column, text, labels.uses_label(same))

    def outline(self, symbols: Iterable[Symbol]) -> Iterator[str]:
        for each in symbols:
            if self._options.json:
                yield _as_json(each)
                continue
            yield from self._start_file(each.path)
            text, label = labels.outline_row(each)
            yield self._row(each.path, each.line, each.column, self._marked(text, each.name), label)

    def paths(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if self._options.json:
                yield json.dumps({"path": path})
            elif self._options.vimgrep:
                yield self._row(path, 1, 1, self._safe(path.rpartition("/")[2]))
            else:
                folder, slash, name = self._safe(path).rpartition("/")
                yield folder + slash + self._painted(name, _PATH)

    def _start_file(self, path: str) -> list[str]:
        is_new = self._has_headings and self._heading != self._path(path)
        return self._start_group(self._path(path)) if is_new else []

    def _start_group(self, heading: str) -> list[str]:
        gap, self._heading = [""] * (self._heading is not None), heading
        return [*gap, heading]

    def _row(self, path: str, line: int, column: int, text: str, label: str = "") -> str:
        if label:
            text += "  " + self._painted(f"[{self._safe(label)}]", _FAINT)
        if self._has_headings:
            return f"{self._painted(str(line).rjust(5), _NUMBER)}: {text}"
        place = f"{self._path(path)}:{self._painted(str(line), _NUMBER)}"
        return f"{place}:{column}:{text}" if self._options.vimgrep else f"{place}:{text}"

    def _path(self, path: str) -> str:
        return self._painted(self._safe(path), _PATH)

    def _marked(self, text: str, name: str) -> str:
        if not self._is_colored or not name:
            return self._safe(text)
        parts = re.split(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        return self._painted(self._safe(name), _MATCH).join(map(self._safe, parts))

    def _safe(self, text: str) -> str:
        return printable(text) if self._terminal else text

    def _painted(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._is_colored else text


def _as_json(result: Symbol | Reference) -> str:
    return json.dumps({field.name: getattr(result, field.name) for field in fields(result)})
