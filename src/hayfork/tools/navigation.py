"""Pages of definitions, references, outlines and files found by an approximate name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from hayfork.navigation import labels, runners
from hayfork.navigation.files import Files
from hayfork.navigation.records import Link, Symbol
from hayfork.navigation.search import AT_LINE, Search
from hayfork.system.errors import HayforkError
from hayfork.tools.collectors import Entry
from hayfork.tools.hiding import Hider
from hayfork.tools.pages import Page, fill_page
from hayfork.tools.query import MAX_OFFSET, Query
from hayfork.workspace.policy import Policy
from hayfork.workspace.text import printable

_MAX_ERRORS = 3
_SHORT_MODES = ("references", "callers", "implementations", "impact")
_FIRST_PAGE_BYTES, _COMMAND_BYTES = 5500, 1500  # some 1,500 tokens in all


def navigation_page(
    mode: str,
    query: Query,
    files: Files,
    hider: Hider,
    guessed: Sequence[str],
    *,
    full: bool,
    levels: int,
) -> Page:
    """`guessed` are the paths that were searched in place of ones that do not exist."""
    search = Search(files)
    every = list(_entries(search, mode, query, full, levels))
    search.release()
    if files.errors and not every:
        raise HayforkError(_shown(next(iter(files.errors))))
    rest, commands = every[query.offset :], [] if query.offset else _commands(search)
    if mode in _SHORT_MODES and not query.offset:
        room = _FIRST_PAGE_BYTES - sum(map(len, commands))
        query = replace(query, page_bytes=min(query.page_bytes, room))
        # Beside the uses of one type's member, the same word in prose is seldom wanted.
        rest = every[: len(every) - search.plain_lines] or every
    entries, rows = fill_page(query, rest, hider)
    end = query.offset + len(entries)
    next_offset = end if end < len(every) and end <= MAX_OFFSET else None
    search.suggestions = list(map(_shown, search.suggestions))
    remarks = search.remarks("Give a path, a glob or a type", "full=true shows them")
    remarks = [*commands, *remarks]
    remarks += islice(map(_shown, files.errors), _MAX_ERRORS)
    if len(files.errors) > _MAX_ERRORS:
        remarks.append(f"{len(files.errors) - _MAX_ERRORS} more files were not read in full")
    if guessed and not every:
        remarks.append(f"Searched {', '.join(guessed)}")
    elif every and not entries:
        remarks.append(f"offset={query.offset} is past the end")
    elif end < len(every):
        shown = f"Showing {query.offset + 1}-{end}" + f" of {len(every)} lines" * (mode != "files")
        remarks.append(shown + f". For more, repeat with offset={end}" * bool(next_offset))
    text = "\n".join([*rows, *(f"[{printable(remark)}]" for remark in remarks)])
    if search.files_left and mode == "definitions":
        raise HayforkError(f"the name is too common to finish. The likeliest so far:\n{text}")
    paths = {entry.path for entry in every}
    return Page(text, tuple(entries), len(every), len(paths), next_offset, "scan")


def with_lines(spelled: list[str], typed: Sequence[str], policy: Policy) -> list[str]:
    """Put back each `:LINE` that was dropped in finding the files."""
    lines: dict[str, list[str]] = {}
    for path in typed:
        at = None if policy.admits(path) else AT_LINE.fullmatch(path)
        lines.setdefault(policy.spell(policy.resolve(path)), []).append(f":{at[2]}" if at else "")
    return [path + line for path in spelled for line in lines.get(path, [""])]


def _entries(search: Search, mode: str, query: Query, full: bool, levels: int) -> Iterable[Entry]:
    subject = query.pattern or ""
    if mode == "definitions":
        symbols = search.definitions(subject, full=full) or search.mentions
        return (entry for each in symbols for entry in _definition_entries(each))
    if mode == "references":
        return (
            _entry(same[0].path, same[0].line, same[0].text.strip(), labels.uses_label(same))
            for same in labels.by_line(search.references(subject, with_others=full))
        )
    if mode == "callers":
        return _link_entries(search.callers(subject, levels))
    if mode == "implementations":
        return _link_entries(search.implementations(subject))
    if mode == "impact":
        return _link_entries(search.impact(subject))
    if mode == "outline":
        return (
            _entry(each.path, each.line, *labels.outline_row(each))
            for each in search.outline(full=full)
        )
    # One more, to know whether there is another page.
    return map(Entry, map(_shown, search.paths(subject, query.offset + query.limit + 1)))


def _link_entries(links: Iterable[Link]) -> list[Entry]:
    """A tree a level at a time, so that the nearest are on the first page."""
    above: dict[int, str] = {}
    rows = []
    for link in links:
        name, label = labels.link_row(link)
        above[link.depth] = link.name
        if link.relation != "test" and (parent := above.get(link.depth - 1)):
            label += f", under {parent}"
        rank = link.relation == "test", link.depth
        rows.append((rank, _entry(link.path, link.line, name.lstrip(), label)))
    return [entry for _, entry in sorted(rows, key=lambda row: row[0])]


def _commands(search: Search) -> list[str]:
    """Those that run the tests. If they are long, they name whole files."""
    for tests in (search.tests, [replace(each, name="") for each in search.tests]):
        commands = [f"Run: {each}" for each in runners.commands(tests, search.files.cwd)]
        if sum(map(len, commands)) <= _COMMAND_BYTES:
            return commands
    return [f"{len(search.tests)} tests reach the change. They are listed last"]


def _definition_entries(symbol: Symbol) -> Iterator[Entry]:
    label = labels.symbol_label(symbol)
    if symbol.body is None:
        yield _entry(symbol.path, symbol.line, symbol.signature, label)
    for number, text in enumerate(
        symbol.body.split("\n") if symbol.body else (), symbol.start_line
    ):
        yield _entry(symbol.path, number, text, label if number == symbol.line else "")


def _entry(path: str, line: int, text: str, label: str) -> Entry:
    return Entry(_shown(path), line, f"{text}  [{label}]" if label else text)


def _shown(path: str) -> str:
    return path.removeprefix("./")
