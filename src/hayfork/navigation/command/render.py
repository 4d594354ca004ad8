"""Printing results. On a terminal control characters are escaped; a pipe gets them as they are."""

import bisect
import functools
import json
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import groupby
from typing import NamedTuple, cast

from hayfork.navigation import labels
from hayfork.navigation.names import Name
from hayfork.navigation.records import Link, Reference, Symbol
from hayfork.navigation.source import Source
from hayfork.workspace.text import printable

_PATH, _NUMBER, _MATCH, _FAINT = "35", "32", "1;31", "2"


class _Row(NamedTuple):
    path: str
    line: int
    column: int
    text: str
    label: str = ""
    is_context: bool = False


class Printer:
    """Each method gives lines with no newline at the end."""

    def __init__(
        self, options: Namespace, cwd: str, environ: Mapping[str, str], *, terminal: bool
    ) -> None:
        self._options, self._terminal = options, terminal
        allowed = terminal and not environ.get("NO_COLOR") and environ.get("TERM") != "dumb"
        self._is_colored = options.color == "always" or (options.color == "auto" and allowed)
        self._has_headings = terminal and not options.vimgrep
        self._lines_of = functools.lru_cache(1)(lambda path: Source.read(path, cwd).lines())

    def results(self, results: Iterable[Symbol | Reference | Link]) -> Iterator[str]:
        options = self._options
        if options.json:
            return map(_as_json, results)
        if options.files_with_matches or options.count:
            lines = dict.fromkeys((each.path, each.line) for each in results)
            return self._counts(Counter(path for path, _ in lines))
        if options.search == "--refs":
            return self._by_file(self._references(cast(Iterable[Reference], results)))
        if options.search in ("--callers", "--impls", "--impact"):
            return map(self._link, cast(Iterable[Link], results))
        symbols = cast(Iterable[Symbol], results)
        if options.search == "--outline":
            return self._by_file(map(self._outline_row, symbols))
        if not self._has_headings:
            return self._by_file(row for each in symbols for row in self._definition(each))
        return self._grouped((self._titled(each), self._definition(each)) for each in symbols)

    def paths(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if self._options.json:
                yield json.dumps({"path": path})
            elif self._options.vimgrep:
                yield self._row(_Row(path, 1, 1, self._safe(path.rpartition("/")[2])))
            else:
                folder, slash, name = self._safe(path).rpartition("/")
                yield folder + slash + self._painted(name, _PATH)

    def commands(self, commands: Iterable[str]) -> Iterator[str]:
        return map(self._safe, commands)

    def _link(self, link: Link) -> str:
        """On a terminal the name comes first, so that the tree shows."""
        name, label = labels.link_row(link)
        if not self._has_headings:
            return self._row(_Row(link.path, link.line, link.column, self._safe(name), label))
        place = f"{self._path(link.path)}:{self._painted(str(link.line), _NUMBER)}"
        return self._labelled(f"{self._safe(name)}  {place}", label)

    def _counts(self, counts: Counter[str]) -> Iterator[str]:
        for path, count in counts.items():
            if not self._options.count:
                yield self._path(path)
            else:
                yield str(count) if self._options.paths == [path] else f"{self._path(path)}:{count}"

    def _titled(self, symbol: Symbol) -> str:
        label = self._painted(self._safe(labels.symbol_label(symbol)), _FAINT)
        return f"{self._path(symbol.path)}  {label}"

    def _definition(self, symbol: Symbol) -> Iterator[_Row]:
        lines = [(symbol.line, symbol.text)]
        if symbol.body is not None:
            lines = list(enumerate(symbol.body.split("\n"), symbol.start_line))
        label = "" if self._has_headings else labels.doubt_label(symbol)
        for number, text in lines:
            if number == symbol.line:
                marked = self._marked(text, symbol.name)
                yield _Row(symbol.path, number, symbol.column, marked, label)
            else:
                yield _Row(symbol.path, number, 1, self._safe(text))

    def _references(self, references: Iterable[Reference]) -> Iterator[_Row]:
        options = self._options
        word, is_each = Name.parse(options.subject).word, options.vimgrep
        is_trimmed = self._has_headings and not (options.before or options.after)
        for same in ([each] for each in references) if is_each else labels.by_line(references):
            first = same[0]
            text = self._marked(first.text.strip() if is_trimmed else first.text, word)
            yield _Row(first.path, first.line, first.column, text, labels.uses_label(same))

    def _outline_row(self, symbol: Symbol) -> _Row:
        text, label = labels.outline_row(symbol)
        return _Row(symbol.path, symbol.line, symbol.column, self._marked(text, symbol.name), label)

    def _by_file(self, rows: Iterable[_Row]) -> Iterator[str]:
        files = groupby(rows, lambda row: row.path)
        return self._grouped((self._path(path), same) for path, same in files)

    def _grouped(self, groups: Iterable[tuple[str, Iterable[_Row]]]) -> Iterator[str]:
        """Each group is a heading, and rows of one file."""
        has_context = self._options.before or self._options.after
        for number, (heading, rows) in enumerate(groups):
            if number and (self._has_headings or has_context):
                yield "" if self._has_headings else "--"
            if self._has_headings:
                yield heading
            yield from self._with_context(list(rows)) if has_context else map(self._row, rows)

    def _with_context(self, rows: list[_Row]) -> Iterator[str]:
        path, before, after = rows[0].path, self._options.before, self._options.after
        rows.sort(key=lambda row: row.line)
        numbers, last, is_first = [row.line for row in rows], 0, True
        for line, text in self._lines_of(path).items():
            at = bisect.bisect_left(numbers, line - after)
            if at < len(numbers) and numbers[at] <= line + before:
                if line > last + 1 and not is_first:
                    yield "--"
                own = rows[bisect.bisect_left(numbers, line) : bisect.bisect(numbers, line)]
                own = own or [_Row(path, line, 1, self._safe(text), is_context=True)]
                yield from map(self._row, own)
                last, is_first = line, False

    def _row(self, row: _Row) -> str:
        mark = "-" if row.is_context else ":"
        text = self._labelled(row.text, row.label)
        if self._has_headings:
            return f"{self._painted(str(row.line).rjust(5), _NUMBER)}{mark} {text}"
        column = [str(row.column)] if self._options.vimgrep and not row.is_context else []
        number = self._painted(str(row.line), _NUMBER)
        return mark.join([self._path(row.path), number, *column, text])

    def _labelled(self, text: str, label: str) -> str:
        return f"{text}  {self._painted(f'[{self._safe(label)}]', _FAINT)}" if label else text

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


def _as_json(result: Symbol | Reference | Link) -> str:
    return json.dumps({field.name: getattr(result, field.name) for field in fields(result)})
