"""What a change affects: the symbols that it touches, their callers, and their tests."""

import functools
import heapq
import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from hayfork.navigation import runners
from hayfork.navigation.changes import compare
from hayfork.navigation.git import Repository
from hayfork.navigation.links import Links
from hayfork.navigation.names import Name
from hayfork.navigation.records import Link, Match
from hayfork.navigation.resolving.targets import Target
from hayfork.navigation.source import Source, UnreadableError
from hayfork.navigation.tracing import Site
from hayfork.navigation.work import OutOfWorkError, Work, some_of
from hayfork.syntax.definitions import Definition
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.languages import MARKUP, PROSE, language_of
from hayfork.syntax.nodes import TYPE_KINDS
from hayfork.system.files import slashed
from hayfork.workspace import secrets

_LEVELS = 2
# A way to a test may have this many steps that are only possible. With more, one common name
# leads to every test.
_MAX_DOUBTS = 1
_OUTSIDE = "uses outside any function"
_MADE_BY_TYPE = ("go", "rust", "c", "cpp")  # a value is made with no call
_CALLED_BY_LANGUAGE = re.compile(r"__\w+__|operator.*|~\w+")
# The methods of standard interfaces that a type need not name.
_LIBRARY_METHOD = re.compile(
    r"String|Error|Unwrap|Is|As|Format|Read|Write|Close|Len|Less|Swap|Push|Pop|Scan|Value|Set"
    r"|(?:Unm|M)arshal\w*|ServeHTTP|RoundTrip|toString|equals|hashCode|ToString|Equals|GetHashCode"
)


_Tests = frozenset[tuple[str, Definition | None]] | None  # with their paths; None is any


class _Step(NamedTuple):
    path: str
    definition: Definition
    callers: tuple[Site, ...] | None = None  # if they are known
    is_removed: bool = False
    only: _Tests = None  # the tests that count from here


class Impact:
    def __init__(self, work: Work) -> None:
        self._work, self._links = work, Links(work)
        self._project = self._links.tracer.project
        self._symbols: list[tuple[Link, str, Definition]] = []
        self._tests: dict[tuple[str, str], Link] = {}
        self._makers = functools.cache(self._find_makers)
        self._gaps: dict[str, dict[str, None]] = {}  # what was not followed, by the reason

    def find(self, revision: str) -> list[Link]:
        """Each changed or removed symbol with the tree of its callers, and then the tests."""
        self._work.files.require_paths()
        repository = Repository(self._project.whole(next(iter(self._work.files.paths), ".")))
        self._root = slashed(repository.root)
        listed = (self._inner(self._project.whole(each)) for each in self._work.files.all())
        inside = (each for each in listed if not each.startswith("../"))
        changed = repository.changed(repository.base(revision), inside)
        found: list[Link] = []
        try:
            for path, blob in changed.items():
                self._compare(self._project.whole(f"{self._root}/{path}"), repository, blob)
            tops = [self._callers(link, path, each) for link, path, each in self._symbols]
            roots = [(path, each.name_start) for _, path, each in self._symbols]
            symbols = list(zip(self._symbols, tops, strict=True))
            last = {(path, link.name, *top): link for (link, path, _), top in symbols}
            for (link, path, definition), top in symbols:
                # A declaration is left to a later overload with the same callers.
                if definition.role != "declaration" or last[path, link.name, *top] is link:
                    found += [link, *self._links.tree(top, _LEVELS, roots, self._is_outside_tests)]
            self._reach(tops)
        except OutOfWorkError:
            self._work.files_left += 1
            found += [link for link, _, _ in self._symbols if link not in found]
        for each in repository.submodules:
            if self._work.files.may_read(path := f"{self._root}/{each}"):
                self._gap("submodules", self._links.tracer.shown(path))
        self._remark(is_changed=bool(changed))
        tests = sorted(self._tests.values(), key=lambda each: (each.depth, each.path, each.line))
        return found + tests

    def _compare(self, path: str, repository: Repository, blob: str) -> None:
        shown, language = self._links.tracer.shown(path), language_of(path)
        if not self._work.files.may_read(path) or language in PROSE - {"text"}:
            return
        if language not in DIALECTS and language not in MARKUP:
            self._gap("files that are not parsed", shown)
            return
        try:
            old = Source(path, repository.read(blob))
            is_there = os.path.isfile(path) and not os.path.islink(path)
            new = self._project.source(path) if is_there else Source(path, b"")
        except UnreadableError as error:
            self._work.files.errors[f"{shown}: {error}"] = None
            return
        heads = (each.data[: secrets.JUDGED_CHARACTERS] for each in (old, new))
        texts = (head.decode(errors="replace") for head in heads)
        if secrets.has_secret_name(path) or any(secrets.has_secret_text(path, t) for t in texts):
            self._gap("files that are not parsed", shown)
            return
        changes = compare(old, new, self._work.meter)
        is_test_file = runners.holds_tests(self._inner(path))
        if changes.is_top_changed and is_test_file and is_there:
            self._add_test(path, None, 0, "sure")
        elif changes.is_top_changed and is_there and blob:
            self._gap("code outside any function", shown)
        relations: list[tuple[Literal["changed", "removed"], Source, list[Definition]]]
        relations = [("changed", new, changes.changed), ("removed", old, changes.removed)]
        for relation, source, definitions in relations:
            for each in definitions:
                if not runners.is_test_case(each, source, self._inner(path)):
                    place = shown, *source.place(each.name_start)[1:3], ""
                    link = Link(*place, each.qualified_name, relation, 0, kind=each.kind)
                    self._symbols.append((link, path, each))
                elif relation == "changed":
                    self._add_test(path, each, 0, "sure")

    def _callers(self, link: Link, path: str, definition: Definition) -> list[Site]:
        if link.relation == "changed":
            return self._links.callers_of(path, definition)
        return self._links.callers(Target(self._links.tracer.types, Name.of(definition), [], []))

    def _reach(self, tops: list[list[Site]]) -> None:
        starts = [
            _Step(path, each, tuple(top), link.relation == "removed")
            for (link, path, each), top in zip(self._symbols, tops, strict=True)
        ]
        changed = dict(self._tests)
        for site, test, depth, doubts in self._walk(starts, self._gap):
            self._add_test(site.path, test, depth, "maybe" if doubts else "sure")
        with suppress(OutOfWorkError):  # the wider list will do
            narrowed = list(self._walk(starts, lambda *_: None, self._makers))
            self._tests = changed
            for site, test, depth, doubts in narrowed:
                self._add_test(site.path, test, depth, "maybe" if doubts else "sure")

    def _walk(
        self,
        starts: list[_Step],
        gap: Callable[[str, str], None],
        makers: Callable[[str, Definition], _Tests] = lambda *_: None,
        made: tuple[str, ...] | None = None,
    ) -> Iterator[tuple[Site, Definition | None, int, int]]:
        """Up to the tests, the surest and nearest first, each with its depth and its doubts.

        `makers` gives the only tests that can dispatch to a method. `made` is a type whose makers
        are sought, so what dispatches to its methods has a value of it already.
        """
        order = itertools.count()
        pending = [(0, 0, next(order), each) for each in starts]
        seen: dict[tuple[str, Definition], _Tests] = {}
        while pending:
            doubts, depth, _, step = heapq.heappop(pending)
            path, definition, top, is_removed, only = step
            before = seen.get((path, definition), frozenset())
            if before is None or (only is not None and only <= before):
                continue
            seen[path, definition] = only and only | before
            callers = [*(self._links.callers_of(path, definition) if top is None else top)]
            callers += [] if is_removed else self._implicit(path, definition, callers, depth)
            if not (callers or depth or is_removed):
                gap("symbols that nothing is seen to use", definition.qualified_name)
            for site in callers:
                own = doubts + (site.reference.match in ("maybe", "name"))
                holder, inner, allowed = site.holder, self._inner(site.path), only
                source = self._project.source(site.path)
                is_held = definition.owners == made and not site.reference.sure
                if is_held or self._work.files.hides(site.path, site.reference.text):
                    continue
                is_dispatched = definition.kind == "method" and not site.reference.sure
                if is_dispatched and not is_removed and (able := makers(path, definition)):
                    allowed = able if only is None else able & only
                if own > _MAX_DOUBTS:
                    where = site.reference.enclosing or site.reference.path
                    gap("doubtful callers of doubtful callers", where)
                elif holder and runners.is_test_case(holder, source, inner):
                    if allowed is None or (site.path, holder) in allowed:
                        yield site, holder, depth + 1, own
                elif runners.is_set_up(holder, source, inner):
                    yield site, None, depth + 1, own
                elif holder and not (holder.name == "init" and source.language == "go"):
                    above = _Step(site.path, holder, only=allowed)
                    heapq.heappush(pending, (own, depth + 1, next(order), above))
                else:
                    gap(_OUTSIDE, site.reference.path)

    def _find_makers(self, path: str, method: Definition) -> _Tests:
        """The tests that reach its type. None if a value of the type may come from elsewhere."""
        starts = [_Step(*owner) for owner in self._owners(path, method)]
        gaps: set[str] = set()
        walk = self._walk(starts, lambda reason, _: gaps.add(reason), made=method.owners)
        found = frozenset((site.path, test) for site, test, _, _ in walk)
        return None if _OUTSIDE in gaps or any(test is None for _, test in found) else found

    def _owners(self, path: str, method: Definition) -> list[tuple[str, Definition]]:
        bindings = self._links.tracer.target_at(path, method).bindings
        return [owner for each in bindings if each.is_member for owner in self._links.owners(each)]

    def _may_be_called_unseen(self, path: str, method: Definition) -> bool:
        """By reflection, or through a library's interface."""
        tracer = self._links.tracer
        return _LIBRARY_METHOD.fullmatch(method.name) is not None or any(
            each.leaf.rules.is_dynamic
            or re.match(r"[@[]", each.heading)
            or any(isinstance(base, str) for base in tracer.types.supertypes(each))
            for each in tracer.target_at(path, method).bindings
        )

    def _implicit(
        self, path: str, definition: Definition, callers: list[Site], depth: int
    ) -> list[Site]:
        """What may lead a library to call it: the function around it, or a use of its type."""
        if outer := self._links.holder_of(path, definition):  # which hands it to something
            return [outer]
        if definition.kind not in ("method", "constructor"):
            return []
        is_called = any(each.reference.match in ("sure", "indirect") for each in callers)
        is_unseen = not is_called and (not depth or self._may_be_called_unseen(path, definition))
        if not (is_unseen or _CALLED_BY_LANGUAGE.fullmatch(definition.name)):
            return []
        return [
            each
            for owner in self._owners(path, definition)
            for each in self._links.callers_of(*owner)
            if each.reference.kind != "type"
            or language_of(path) in _MADE_BY_TYPE
            or (each.holder and each.holder.kind in TYPE_KINDS)  # as a subclass
        ]

    def _is_outside_tests(self, caller: Site) -> bool:
        holder, inner = caller.holder, self._inner(caller.path)
        source = self._project.source(caller.path)
        is_test = holder and runners.is_test_case(holder, source, inner)
        return not (is_test or runners.holds_tests(inner))

    def _add_test(self, path: str, test: Definition | None, depth: int, match: Match) -> None:
        _, line, column, _ = self._project.source(path).place(test.name_start if test else 0)
        name = "" if test is None else test.qualified_name
        # A function inside a test is part of it.
        if test and path.endswith(".py") and (outer := re.match(r"(?:[A-Z]\w*\.)*test\w*", name)):
            name = outer[0]
        shown = self._links.tracer.shown(path)
        link = Link(shown, line, column, "", name, "test", depth, match == "sure", match)
        self._tests.setdefault((path, name), link)

    def _gap(self, reason: str, what: str) -> None:
        self._gaps.setdefault(reason, {})[what.removeprefix("./")] = None

    def _remark(self, *, is_changed: bool) -> None:
        notes = self._work.notes
        for reason, names in self._gaps.items():
            notes.append(f"not followed: {reason}: {some_of(names)}")
        if not is_changed:
            notes.append("no file has changed")
        elif self._tests:
            notes.append("other tests may reach the change by reflection, a framework or a process")
        else:
            notes.append(
                "no test was traced to the change, but some may run it. Run the whole suite"
            )

    def _inner(self, path: str) -> str:
        return slashed(os.path.relpath(path, self._root))
