"""Following a symbol's uses: to its callers, and to what extends it."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

from hayfork.navigation.names import Name
from hayfork.navigation.records import MATCHES, MAX_LEVELS, Link, Match, Reference
from hayfork.navigation.resolving.lookup import type_name
from hayfork.navigation.resolving.rules import Rules
from hayfork.navigation.resolving.targets import Target
from hayfork.navigation.resolving.units import Binding, Spot
from hayfork.navigation.resolving.values import Use, Value
from hayfork.navigation.tracing import COMMON_FILES, Site, Tracer
from hayfork.navigation.uses import is_plain_use
from hayfork.navigation.work import Work, counted
from hayfork.syntax.definitions import Definition
from hayfork.syntax.nodes import TYPE_KINDS
from hayfork.workspace.roles import is_test


class Links:
    def __init__(self, work: Work) -> None:
        self.work, self.tracer = work, Tracer(work)
        self._callers: dict[tuple[str, int], list[Site]] = {}

    def callers(self, target: Target) -> list[Site]:
        """What calls it or passes it on, the surest first, and tests after other code."""
        sites = self.tracer.uses(target)
        self.work.files_left += len(self.tracer.unread)
        for each in filter(_is_constructor, target.bindings):
            for owner in self.owners(each):
                made = self.tracer.uses(self.tracer.target_at(*owner))
                sites += (site for site in made if site.reference.kind == "call")
        found: dict[tuple[str, int], Site] = {}
        for site in sorted(sites, key=_surest_first):
            use = site.reference
            is_code = use.kind != "unparsed" or site.holder is not None
            if use.match != "other" and use.kind not in ("definition", "import") and is_code:
                found.setdefault(site.key, site)
        return list(found.values())

    def caller_tree(self, target: Target, levels: int) -> list[Link]:
        return self.tree(self.callers(target), levels, target.places)

    def callers_of(self, path: str, definition: Definition) -> list[Site]:
        key = path, definition.name_start
        if key not in self._callers and _is_named(definition):
            self._callers[key] = self.callers(self.tracer.target_at(path, definition))
        return self._callers.get(key, [])

    def owners(self, binding: Binding) -> Iterator[tuple[str, Definition]]:
        """The type of which it is a member, with its path."""
        for owner in self.tracer.types.owner_nodes(binding):
            if found := _type_definition(owner):
                yield owner.unit.path, found

    def holder_of(self, path: str, inner: Definition) -> Site | None:
        """The function in which another is defined."""
        source = self.tracer.project.source(path)
        piece = source.piece_at(inner.name_start, self.work.meter)
        outer = piece.holder_at(inner.name_start - piece.start, inner.name_end - piece.start)
        if outer is None or outer.kind in (*TYPE_KINDS, "impl", "namespace"):
            return None
        place = source.place(inner.name_start)[1:]
        use = Reference(self.tracer.shown(path), *place, "other", outer.name, True, "sure")
        return Site(use, path, inner.name_start, outer.moved(piece.start))

    def tree(
        self,
        top: list[Site],
        levels: int,
        roots: Iterable[tuple[str, int]],
        keeps: Callable[[Site], bool] = bool,
    ) -> list[Link]:
        """Each caller, followed by its own unless it is doubtful, a root or a repeat."""
        below: dict[Site, list[Site]] = {}
        level = top = list(filter(keeps, top))
        seen = set(roots)
        for _ in range(levels - 1):  # a level at a time, so that the limit cuts off the deepest
            followed = {}
            for each in level:
                holder = each.holder
                is_sure = each.reference.match != "maybe"
                if holder and _is_named(holder) and is_sure and each.key not in seen:
                    seen.add(each.key)
                    followed[each] = holder
            below |= {each: list(filter(keeps, its)) for each, its in self._follow(followed)}
            level = [inner for each in level for inner in below.get(each, ())]

        def rows(callers: list[Site], depth: int) -> Iterator[Link]:
            for each in callers:
                yield _caller_link(each.reference, depth)
                yield from rows(below.pop(each, []), depth + 1)

        return list(rows(top, 1))

    def _follow(self, holders: dict[Site, Definition]) -> Iterator[tuple[Site, list[Site]]]:
        """Common names wait for the others, since one can use up all the work."""
        pending, files_left = dict(holders), self.work.files_left
        with self.work.until_limit():
            for most_files in (COMMON_FILES, math.inf):
                for each, holder in list(pending.items()):
                    self.work.before_file()
                    if len(self.tracer.holders(Name.of(holder).word)) <= most_files:
                        yield each, self.callers_of(each.path, holder)
                        if self.work.files_left == files_left:
                            del pending[each]
        self.work.unfollowed |= dict.fromkeys(each.qualified_name for each in pending.values())

    def implementations(self, target: Target) -> list[Link]:
        """Of a type, the types below it. Of a member, their own members with its name."""
        members = [each for each in target.bindings if each.kind != "type" and each.is_member]
        owners = [self.tracer.target_at(*owner) for each in members for owner in self.owners(each)]
        is_type = len(members) < len(target.bindings) or not members
        found: list[Link] = []
        with self.work.until_limit():
            for top in [target] if is_type else owners:
                for spot, depth, match in self._subtypes(top, 1, "sure", set()):
                    if is_type:
                        found.append(self._link(spot.first("name type") or spot, depth, match))
                    else:
                        leaves = self._overrides(spot, target)
                        found += (self._link(leaf, 1, match) for leaf in leaves)
        return list({(each.path, each.line, each.column): each for each in found}.values())

    def _subtypes(
        self, target: Target, depth: int, match: Match, seen: set[object]
    ) -> Iterator[tuple[Spot, int, Match]]:
        found: list[tuple[Spot, Match]] = []
        with self.work.until_limit():  # all of one level first, so that the limit cuts the deepest
            found += itertools.chain(self._extending(target), self._fitting(target))
        for spot, own in found:
            if spot.key not in seen and depth <= MAX_LEVELS:
                seen.add(spot.key)
                weakest = max(match, own, key=MATCHES.index)
                yield spot, depth, weakest
                if spot.type != "impl_item" and (definition := _type_definition(spot)):
                    with self.work.until_limit():
                        below = self.tracer.target_at(spot.unit.path, definition)
                        yield from self._subtypes(below, depth + 1, weakest, seen)

    def _extending(self, target: Target) -> Iterator[tuple[Spot, Match]]:
        """The types that name it among their bases."""
        project, unparsed = self.tracer.project, set()
        for site in self.tracer.uses(target, wanted=_type_based_on):
            unit = project.unit(site.path)
            if leaf := unit.at(site.offset) if unit else None:
                if site.reference.match != "other" and (spot := _type_based_on(leaf)):
                    yield spot, site.reference.match
            elif project.source(site.path).is_code:
                unparsed.add(site.reference.path)
        self.work.files_left += len(self.tracer.unread)
        if unparsed:
            self.work.notes.append(
                f"{target.name.last} is also in {counted(len(unparsed), 'file')} whose types are "
                f"not followed, such as {min(unparsed)}"
            )

    def _fitting(self, target: Target) -> Iterator[tuple[Spot, Match]]:
        """The types that have an interface's methods, where that is enough to implement it."""
        types = self.tracer.types
        for interface in (each.node for each in target.bindings if each.kind == "type"):
            methods = [each.text for each in types.interface_methods(interface)]
            if not methods:
                continue
            name = sorted(methods, key=len)[-1]  # the longest is likely the rarest
            match: Match = "sure" if interface.rules.family == "go" else "maybe"
            for owner in self._types_with(name, interface.rules):
                is_other = owner.spot and owner.spot.key != interface.key and type_name(owner.spot)
                if owner.spot and is_other and types.implements(owner, interface):
                    yield owner.spot, match

    def _types_with(self, method: str, rules: Rules) -> Iterator[Value]:
        for unit in self.tracer.project.units(self.tracer.holders(method)):
            for at in unit.offsets(method) if unit.rules is rules else ():
                if is_plain_use(unit.source.language, unit.data, at, at + len(method.encode())):
                    continue
                if (found := unit.binding_at(at, method)) and found.kind == "function":
                    yield from self.tracer.types.owners(found)

    def _overrides(self, spot: Spot, target: Target) -> list[Spot]:
        types = self.tracer.types
        found = types.of(spot).member((Value("type", spot=spot),), target.name.last, Use())
        bindings = (each.binding for each in found if each.binding)
        return [each.leaf for each in bindings if each.place not in target.places]

    def _link(self, leaf: Spot, depth: int, match: Match) -> Link:
        definition = leaf.definition()
        name = definition.qualified_name if definition else leaf.text[:80].partition("\n")[0]
        kind = definition.kind if definition else "class"
        place = self.tracer.shown(leaf.unit.path), *leaf.unit.source.place(leaf.start)[1:]
        return Link(*place, name, "implementation", depth, match == "sure", match, kind=kind)


def _surest_first(site: Site) -> tuple[int, bool]:
    return MATCHES.index(site.reference.match), is_test(site.reference.path)


def _caller_link(use: Reference, depth: int) -> Link:
    place = use.path, use.line, use.column, use.text
    return Link(*place, use.enclosing, "caller", depth, use.sure, use.match, use.via, use.kind)


def _type_definition(declaration: Spot) -> Definition | None:
    leaf = declaration.first("name")
    found = leaf and leaf.definition()
    return found if found and found.kind in TYPE_KINDS else None


def _is_named(definition: Definition) -> bool:
    return definition.kind != "test" and definition.name != "_"


def _is_constructor(binding: Binding) -> bool:
    found = binding.leaf.definition() if binding.kind == "function" else None
    return found is not None and found.kind == "constructor"


def _type_based_on(leaf: Spot) -> Spot | None:
    """The type among whose bases a name stands, and not as a type argument or a qualifier."""
    is_last = not leaf.unit.data.startswith((b".", b"::"), leaf.end)
    for spot in itertools.islice(leaf.ancestors(), 8) if is_last else ():
        is_argument = "argument" in spot.type and spot.field != "superclasses"
        if is_argument and spot.above.type != "object_creation_expression":
            return None
        owner = spot.first("class_body") if spot.type == "object_creation_expression" else spot
        if owner is None or "parameter" in owner.type or owner.type in ("object", "enum_variant"):
            continue
        if owner.is_type:
            paths = "trait" if owner.type == "impl_item" else owner.rules.types.get(owner.type, "")
            is_base = any(each.holds(leaf) for each in owner.all(paths))
            return owner if is_base and leaf.field != "subscript" else None
    return None
