"""The searches, across files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from hayfork.navigation import ranking
from hayfork.navigation.candidates import likely_first
from hayfork.navigation.files import Files
from hayfork.navigation.impact import Impact
from hayfork.navigation.labels import by_line
from hayfork.navigation.links import Links
from hayfork.navigation.names import MAX_SUGGESTIONS, Name, near_names
from hayfork.navigation.reading import definitions_of, outline_of, plain_matches
from hayfork.navigation.records import MATCHES, MAX_LEVELS, Link, Reference, Symbol
from hayfork.navigation.resolving.targets import Target
from hayfork.navigation.source import Source, UnreadableError
from hayfork.navigation.tracing import Tracer
from hayfork.navigation.work import USES_SHARE, OutOfWorkError, Work, counted, some_of
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.languages import CODE, MARKUP, language_of, may_be_parsed
from hayfork.system.errors import HayforkError
from hayfork.workspace.roles import is_side_code

_MAX_MENTIONS = 10
_FEW_FILES = 10  # with more, those that cannot see a private symbol are counted and not parsed
AT_LINE = re.compile(r"(.+?):([1-9]\d{0,9})(?::\d+)?:?")


class Search(Work):
    """One search. Its notes and suggestions are complete only once all results have been read."""

    def __init__(self, files: Files, *, is_bounded: bool = True) -> None:
        """Past the bound, definitions stop with `files_left`, and references are plain matches."""
        super().__init__(files, is_bounded=is_bounded)
        self.suggestions: list[str] = []
        self.mentions: list[Symbol] = []  # of a name that has no definition
        self.has_more_paths = False
        self.tests: list[Link] = []  # that reach a change
        self.plain_lines = 0  # at the end of the references to `Owner.name`, in no code
        self._other_files = self._unresolved_files = 0
        self.others = 0  # lines left out, as they use another symbol with the name

    def definitions(self, text: str, *, full: bool = False) -> list[Symbol]:
        """The likeliest first."""
        name = Name.parse(text)
        holders = self.holders(name.word)

        def read(source: Source) -> Iterator[Symbol]:
            return definitions_of(source, name, self.meter, full=full)

        every: list[Symbol] = []
        wanted: list[Symbol] = []
        for paths in likely_first(name, holders, self.files):
            every += self.read(paths, read)
            wanted = ranking.owned_by(every, name.owners)
            if any(each.owner.split(".")[-1:] == [*name.owners[-1:]] for each in wanted):
                break
        if every and not wanted and name.owners and not self.files_left:
            wanted = self._inherited(name, every)
        if not wanted:
            self._explain_no_definition(name, every, holders)
        return self._ranked(ranking.worth_showing(wanted), name)

    def references(self, text: str, *, with_others: bool = False) -> Iterator[Reference]:
        """The surest first, then by path and line. Files that cannot be parsed come last."""
        self._share = USES_SHARE
        tracer = Tracer(self)
        target = self._target(tracer, text)
        name, holders = target.name, tracer.holders(target.name.word)
        only_own = not with_others and len(holders) > _FEW_FILES
        found = _surest_first(each.reference for each in tracer.uses(target, only_own=only_own))
        self._other_files = tracer.out_of_reach
        if not with_others:
            others = {(each.path, each.line) for each in found if each.match == "other"}
            found = [each for each in found if each.match != "other"]
            self.others = len(others - {(each.path, each.line) for each in found})
        self._unresolved_files = len(tracer.unread)
        plain = [*tracer.unread, *(path for path in holders if not may_be_parsed(path))]
        yield from found
        is_found = bool(found)
        matches = self.read(plain, lambda source: plain_matches(source, name), only_code=False)
        for same in by_line(matches):
            is_found = True
            self.plain_lines += bool(name.owners and not tracer.unread)
            yield from same
        if not (is_found or self.others or self._other_files):
            where = "only in comments and strings" if self._mentions(name, holders) else "not found"
            self.notes = [f"{name.last} is {where}"]
            self.suggestions = near_names(name.word, self.files)

    def callers(self, text: str, levels: int = 1) -> list[Link]:
        """As a tree: each is followed by its own callers."""
        if not 1 <= levels <= MAX_LEVELS:
            raise HayforkError(f"levels must be from 1 to {MAX_LEVELS}, not {levels}")
        self._share = USES_SHARE
        links = Links(self)
        return self._linked(links, text, "callers", lambda each: links.caller_tree(each, levels))

    def implementations(self, text: str) -> list[Link]:
        """As a tree: each type is followed by those that extend it."""
        links = Links(self)
        return self._linked(links, text, "implementations", links.implementations)

    def impact(self, revision: str = "") -> list[Link]:
        """The changed symbols, each with the tree of its callers, and then the tests."""
        found = Impact(self).find(revision)
        self.tests = [each for each in found if each.relation == "test"]
        return found

    def _target(self, tracer: Tracer, text: str) -> Target:
        target = tracer.target(text)
        self._work //= 2  # so that some is left for the uses, however many definitions there were
        return target

    def _linked(
        self, links: Links, text: str, noun: str, find: Callable[[Target], list[Link]]
    ) -> list[Link]:
        target, found = self._target(links.tracer, text), []
        with self.until_limit():
            found = find(target)
        if not (found or self.files_left):
            self.notes.append(f"no {noun} of {target.name} were found")
            self.suggestions = [] if target.places else near_names(target.name.word, self.files)
        return found

    def outline(self, *, full: bool = False) -> Iterator[Symbol]:
        """Of each file or `FILE:LINE` that is named, and of the code in each folder."""
        files, is_found = self.files, False
        lines: dict[str, list[int]] = {}
        for path in files.paths:
            at = None if os.path.lexists(os.path.join(files.cwd, path)) else AT_LINE.fullmatch(path)
            lines.setdefault(at[1] if at else path, []).append(int(at[2]) if at else 0)
        files.paths = list(lines)
        named = files.named()
        folders = replace(files, paths=[path for path in files.paths if path not in named])
        listed = filter(may_be_parsed, folders.all() if folders.paths else [])
        self._is_bounded = False  # its cost is in step with what it prints

        def read(source: Source) -> Iterator[Symbol]:
            is_code = (source.is_code or source.language in MARKUP) and not source.is_binary
            for line in dict.fromkeys(lines.get(source.path, [0] if is_code else [])):
                if line and line > source.line_of(max(len(source.data) - 1, 0)):
                    raise UnreadableError(f"it has no line {line}")
                yield from outline_of(source, self.meter, full=full, line=line)

        for each in self.read(list(dict.fromkeys([*named, *listed])), read):
            is_found = True
            yield each
        if not (is_found or files.errors):
            has_line = any(map(any, lines.values()))
            self.notes.append("no symbol holds that line" if has_line else "no symbols")

    def paths(self, words: str, limit: int) -> list[str]:
        """The best first."""
        from hayfork.navigation import paths  # which loads NumPy

        readings = paths.query_words(words)
        self.files.require_paths(". Quote several words, as in 'user model'")
        listing = self.files.listing()
        matches: dict[str, None] = {}
        for path in paths.match_paths(readings, listing):
            self.files.check()
            if len(matches) == limit and path not in matches:
                self.has_more_paths = True
                break
            matches[path] = None
        if not matches:
            self.notes.append(f"no file path matches {words.strip()}")
            self.suggestions = list(islice(paths.near_paths(readings, listing), MAX_SUGGESTIONS))
        return list(matches)

    def remarks(self, how_to_narrow: str, how_to_widen: str) -> list[str]:
        """The notes to show after the results."""
        said = list(self.notes)
        if self.suggestions:
            said[-1] += f". Did you mean {', '.join(self.suggestions)}?"
        if self.others or self._other_files:
            counts = (self.others, "line"), (self._other_files, "file")
            lines = " and ".join(counted(count, noun) for count, noun in counts if count)
            said.append(f"left out {lines} with another symbol of that name. {how_to_widen}")
        if left := self._unresolved_files:
            where = f"in {counted(left, 'file')} these are plain matches"
            said.append(f"too much to parse, so {where}. {how_to_narrow}")
        if self.unfollowed:
            names = some_of(self.unfollowed)
            said.append(f"too much to parse, so callers of {names} may be missing")
        if left := self.files_left:
            unread = counted(left, "file")
            said.append(f"incomplete: at least {unread} left to read. {how_to_narrow}")
        return said

    def _inherited(self, name: Name, every: list[Symbol]) -> list[Symbol]:
        tracer = Tracer(self)
        with suppress(OutOfWorkError):
            places = {(each.path, each.line) for each in tracer.inherited(name)}
            whole = tracer.project.whole
            return [each for each in every if (whole(each.path), each.line) in places]
        return []

    def _ranked(self, symbols: list[Symbol], name: Name) -> list[Symbol]:
        inner = self.files.in_repository
        return sorted(symbols, key=lambda each: ranking.rank(each, name.last, inner(each.path)))

    def _explain_no_definition(self, name: Name, others: list[Symbol], holders: list[str]) -> None:
        if self.files_left:  # a definition may be in the unread files
            return
        note = f"no definition of {name}"
        if others:
            names = dict.fromkeys(each.qualified_name for each in self._ranked(others, name))
            self.suggestions = list(names)[:MAX_SUGGESTIONS]
        else:
            self.suggestions = near_names(name.word, self.files)
            if found := self._mentions(name, holders):
                self.mentions = found[:_MAX_MENTIONS]
                is_all = found == self.mentions
                note += ", only mentions" if is_all else ". These are its first mentions"
        self.notes.append(note)

    def _mentions(self, name: Name, holders: list[str]) -> list[Symbol]:
        """The first lines with the word, in code before prose, and one more than are shown."""
        paths = sorted(holders, key=lambda p: (language_of(p) not in CODE, is_side_code(p)))
        lines = by_line(self.read(paths, lambda source: plain_matches(source, name)))
        return [_mention(same[0], name) for same in islice(lines, _MAX_MENTIONS + 1)]


def _mention(use: Reference, name: Name) -> Symbol:
    place = use.path, use.line, use.column, use.text
    return Symbol(*place, name.last, "", "line", "mention", use.text.strip(), use.line, use.line)


def _surest_first(references: Iterable[Reference]) -> list[Reference]:
    """The uses on one line stay together."""
    found = sorted(references, key=lambda each: MATCHES.index(each.match))
    ranks = {(each.path, each.line): MATCHES.index(each.match) for each in found[::-1]}

    def order(use: Reference) -> tuple[int, bool, list[str], int]:
        is_guessed = language_of(use.path) not in DIALECTS
        return ranks[use.path, use.line], is_guessed, use.path.split("/"), use.line

    return sorted(found, key=order)
