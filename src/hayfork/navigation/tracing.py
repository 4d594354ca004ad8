"""From a name as it was typed to its symbol, and from a symbol to its uses."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hayfork.navigation import ranking
from hayfork.navigation.candidates import likely_first
from hayfork.navigation.names import MAX_SUGGESTIONS, Name, near_names
from hayfork.navigation.reading import definitions_of, uses_in
from hayfork.navigation.records import Reference, Symbol
from hayfork.navigation.resolving.project import Project
from hayfork.navigation.resolving.rules import family_of
from hayfork.navigation.resolving.targets import Target, Types, Verdict
from hayfork.navigation.resolving.units import Binding, Spot, Unit
from hayfork.navigation.resolving.values import Use, Value
from hayfork.navigation.source import UnreadableError
from hayfork.navigation.work import OutOfWorkError, Work
from hayfork.syntax.definitions import Definition
from hayfork.syntax.languages import language_of, may_be_parsed
from hayfork.syntax.nodes import FUNCTION_KINDS
from hayfork.system.errors import HayforkError
from hayfork.system.files import slashed

# With more files than the first count, it pays to grep for which of them to read. With more than
# the second that may define it, a name with no owner means no one symbol.
_FEW_FILES, _MANY_FILES = 40, 400
COMMON_FILES = 100  # a name in fewer is seldom too much to parse
_RENAMED = (
    r"\b{0}\s+as\s|[{{,]\s*{0}\s*:\s*[\w$]+\s*[,}}]|^\s*{0}:\s*[\w$]+,?$|(?:using|require).*\.{0}\b"
)
_Filter = Callable[[Spot], object]


class Site(NamedTuple):
    reference: Reference
    path: str  # the whole one
    offset: int
    holder: Definition | None

    @property
    def key(self) -> tuple[str, int]:
        """The same for all the uses in one function."""
        return self.path, self.holder.name_start if self.holder else -1


class Tracer:
    def __init__(self, work: Work) -> None:
        self._work, self._around = work, work.files.around()
        self.project = Project(self._around, work.meter)
        self.types = Types(self.project)
        self.unread: list[str] = []  # with the last target's name, when the work ran out
        self.out_of_reach = 0  # files with its name that cannot see it, and were not read
        self._holders: dict[str, list[str]] = {}

    def holders(self, word: str) -> list[str]:
        """The searched files with a word."""
        if word not in self._holders:
            self._holders[word] = self._work.holders(word)
        return self._holders[word]

    def shown(self, path: str) -> str:
        """A whole path as the results spell it."""
        is_whole = any(map(os.path.isabs, self._work.files.paths))
        return path if is_whole else slashed(os.path.relpath(path, self._work.files.cwd))

    def target(self, text: str) -> Target:
        """Raises if the name has an owner that is nowhere."""
        name = Name.parse(text)
        try:
            return self._target(name)
        except (OutOfWorkError, _TooCommonError):
            said = f"{name.last} is too common to resolve, so it is matched by name"
            self._work.notes.append(said)
            return Target(self.types, replace(name, owners=()), [], [])

    def _target(self, name: Name) -> Target:
        every = self._definitions(name)
        symbols = ranking.owned_by(every, name.owners)
        methods = [each for each in symbols if each.kind in FUNCTION_KINDS]
        apart = (each for each in symbols if language_of(each.path) in ("java", "rust"))
        fields = [each for each in apart if each.kind == "field"]
        if name.owners and methods and fields:
            self._work.notes.append(f"these are for the method {name}, and not the field")
            symbols = methods
        if symbols or not name.owners:
            return self._of_symbols(name, symbols)
        if inherited := self.inherited(name):
            self._work.notes.append(f"{name} is inherited: it is {inherited[0].qualified_name}")
            return self._of_symbols(name, inherited)
        if any(each.role != "mention" for each in self._owners(name)):
            said = f"no definition of {name}, so these are for any {name.last}"
            self._work.notes.append(said)
            return self._of_symbols(replace(name, owners=()), every)
        target = Target(self.types, name, [], [])  # it may be a library's, as `time.sleep` is
        if any(each.reference.sure for each in self.uses(target)):
            return target
        if self.unread:
            raise _TooCommonError
        every = [each for each in every if not self._around.hides(each.path, each.owner)]
        every.sort(key=lambda each: name.distance(each.owner))
        near = list(dict.fromkeys(each.qualified_name for each in every))
        if not near:
            near = [f"{each}.{name.last}" for each in near_names(name.owners[-1], self._around)]
        advice = f". Did you mean {', '.join(near[:MAX_SUGGESTIONS])}?" if near else ""
        raise HayforkError(
            f"there is no type or module {'.'.join(name.owners)} with a {name.last}{advice}"
        )

    def inherited(self, name: Name) -> list[Symbol]:
        """The definitions of a member that its owner takes from a base."""
        found: list[Symbol] = []
        for owner in filter(None, map(self._binding_of, self._owners(name))):
            resolver = self.types.of(owner.leaf)
            values = resolver.value_of((Value("name", binding=owner),))
            members = (each.binding for each in resolver.member(values, name.last, Use()))
            for member in filter(None, members):
                source = member.leaf.unit.source
                line = source.line_of(member.leaf.start)
                every = definitions_of(source, name, self.project.meter)
                found += (each for each in every if each.line == line)
        return found

    def _owners(self, name: Name) -> list[Symbol]:
        owner = Name.parse(".".join(name.owners))
        return ranking.owned_by(self._definitions(owner), owner.owners)

    def target_at(self, path: str, definition: Definition) -> Target:
        unit = self.project.unit(path)
        name, start = Name.of(definition), definition.name_start
        binding = unit and unit.binding_at(start, definition.name)
        return Target(self.types, name, [(path, start)], [binding] if binding else [])

    def _of_symbols(self, name: Name, symbols: Sequence[Symbol]) -> Target:
        places, bindings = [], []
        for each in symbols:
            if binding := self._binding_of(each):
                bindings.append(binding)
            if binding or each.role != "mention":
                places.append((each.path, self._offset_of(each)))
        return Target(self.types, name, places, bindings)

    def _offset_of(self, symbol: Symbol) -> int:
        return self.project.source(symbol.path).offset_of(symbol.line, symbol.column)

    def _binding_of(self, symbol: Symbol) -> Binding | None:
        unit = self.project.unit(symbol.path)
        return unit.binding_at(self._offset_of(symbol), symbol.name) if unit else None

    def _definitions(self, name: Name) -> list[Symbol]:
        """In the whole repository, whichever part of it is searched. Their paths are whole."""
        found: list[Symbol] = []
        holders = self._holders_around(name.word)
        for paths in likely_first(name, holders, self._around):
            if len(paths) > _MANY_FILES and not name.owners:
                raise _TooCommonError
            for path in dict.fromkeys(map(self.project.whole, paths)):
                self._work.before_file()
                self.types.make_room()
                with suppress(UnreadableError):  # it is reported if it is among the searched files
                    found += definitions_of(self.project.source(path), name, self.project.meter)
            if name.owners and ranking.owned_by(found, name.owners):
                break
        return found

    def _holders_around(self, word: str) -> list[str]:
        if self._around is self._work.files:
            return self.holders(word)
        key = f" {word}"
        if key not in self._holders:
            others = filter(self._around.may_read, self._around.with_word(word))
            every = {self.project.whole(each): each for each in (*self.holders(word), *others)}
            self._holders[key] = list(every.values())
        return self._holders[key]

    def uses(self, target: Target, *, only_own: bool = True, wanted: _Filter = bool) -> list[Site]:
        """In the files that have a parser. Past the limit on work, the rest are in `unread`.

        With `only_own`, files that cannot see the symbol are not read. A word that is not
        `wanted` is left out before it is resolved.
        """
        name, found = target.name, []
        paths = [each for each in self.holders(name.word) if may_be_parsed(each)]
        self.unread, self.out_of_reach = [], 0
        if only_own:
            near = [each for each in paths if target.is_seen_from(self.project.whole(each))]
            paths, self.out_of_reach = near, len(paths) - len(near)
        if len(paths) > COMMON_FILES and target.bindings:
            paths = self._likeliest_first(paths, target)
        for done, path in enumerate(paths):
            try:
                found += list(self._uses_in(path, name, target, wanted))
            except OutOfWorkError:
                self.unread = paths[done:]
                break
        try:
            for alias, path in self._aliases(target):
                found += self._uses_in(path, Name((), alias, alias.lstrip("$")), target, wanted)
        except OutOfWorkError:
            self._work.notes.append("too much to parse, so uses under other names may be missing")
        return found

    def _likeliest_first(self, paths: list[str], target: Target) -> list[str]:
        """In case the work runs out: its own language, what names its owner, and the nearest."""
        home, owner = target.bindings[0].leaf.unit, "".join(target.name.owners[-1:])
        naming = set(self.holders(owner) if owner else ())

        def distance(path: str) -> tuple[bool, bool, int]:
            shared = posixpath.commonprefix([self.project.whole(path), home.path])
            return family_of(path) != home.rules.family, path not in naming, -len(shared)

        return sorted(paths, key=distance)

    def _uses_in(self, shown: str, name: Name, target: Target, wanted: _Filter) -> Iterator[Site]:
        self._work.before_file()
        self.types.make_room()
        path = self.project.whole(shown)
        try:
            source = self.project.source(path)
        except UnreadableError as error:
            self._work.files.errors[f"{shown}: {error}"] = None
            return
        unit = self.project.unit(path)
        for offset, kind, holder in uses_in(source, name, self.project.meter):
            leaf = unit.at(offset) if unit and kind != "unparsed" else None
            if leaf and not wanted(leaf):
                continue
            if name is not target.name and not (leaf and self._is_alias(leaf, target)):
                continue
            match, via = Verdict("name") if kind == "unparsed" else target.judge(path, offset, leaf)
            place = source.place(offset)[1:]
            enclosing = holder.qualified_name if holder else ""
            reference = Reference(shown, *place, kind, enclosing, match == "sure", match, via)
            yield Site(reference, path, offset, holder)

    def _is_alias(self, leaf: Spot, target: Target) -> bool:
        """Whether another word stands for the target. Where that is declared counts only once."""
        imports = leaf.unit.imports_around(leaf)[1]
        if any(each.local == leaf.text and target.name.last in each.names for each in imports):
            return False
        return not leaf.children and target.is_meant_by(self.types.of(leaf).meaning(leaf))

    def _aliases(self, target: Target) -> Iterator[tuple[str, str]]:
        """Each other name that imports give it, with each searched file that may use that name."""
        if not target.may_be_imported:
            return
        words, seen = [(target.name.word, False)], set()
        words += ((stem, True) for stem in dict.fromkeys(self._default_exporters(target)))
        for word, is_module in words:
            holders = self._holders_around(word)
            paths = [each for each in holders if target.is_seen_from(self.project.whole(each))]
            if len(paths) > _FEW_FILES and not is_module and word.isascii():
                paths = self._around.with_match(_RENAMED.format(re.escape(word)))
            able = (each for each in paths if may_be_parsed(each) and _may_rename(each))
            for unit in self.project.units(able):
                self._work.before_file()
                for alias, is_shared in self._renamings(unit, word, target):
                    if is_shared and (alias, False) not in words:
                        words.append((alias, False))
                    for shown in self.holders(alias.lstrip("$") if is_shared else word):
                        path = self.project.whole(shown)
                        is_user = path == unit.path or (is_shared and self._may_import(path, unit))
                        if is_user and (alias, path) not in seen:
                            seen.add((alias, path))
                            yield alias, shown

    def _may_import(self, path: str, module: Unit) -> bool:
        user = self.project.unit(path) if may_be_parsed(path) else None
        if user is None or user.rules is not module.rules:
            return False
        return user.rules.family != "python" or _module_name(module.path).encode() in user.data

    def _renamings(self, unit: Unit, word: str, target: Target) -> Iterator[tuple[str, bool]]:
        """The names that a file's imports give the target, and whether other files can use them."""
        for statement, imports in dict(map(unit.imports_around, unit.leaves(word))).items():
            for each in imports:
                if each.local in ("*", "_", "default", target.name.last, *each.names[-1:]):
                    continue
                if target.is_meant_by(self.types.of(statement).imported(each, statement)):
                    yield each.local, each.is_export or _is_shared(each.local, statement)

    def _default_exporters(self, target: Target) -> Iterator[str]:
        """The names of the modules whose default export it is, which any name may import."""
        for leaf in (each.leaf for each in target.bindings):
            if leaf.rules.family == "javascript":
                module = (Value("module", leaf.unit.path),)
                if target.is_meant_by(self.types.of(leaf).member(module, "default", Use())):
                    yield _module_name(leaf.unit.path)


class _TooCommonError(Exception):
    pass


def _may_rename(path: str) -> bool:
    return family_of(path) not in ("go", "c")


def _is_shared(alias: str, statement: Spot) -> bool:
    """Whether other files can import the name that an import gives."""
    family = statement.rules.family
    if family == "javascript":
        listed = rf"export\s*\{{[^}}]*\b{re.escape(alias)}\b"
        return re.search(listed.encode(), statement.unit.data) is not None
    is_public = family == "python" or (family == "rust" and statement.text.startswith("pub"))
    return is_public and statement.scope.parent is None


def _module_name(path: str) -> str:
    folder, stem = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if stem in ("index", "__init__", "mod") else stem
