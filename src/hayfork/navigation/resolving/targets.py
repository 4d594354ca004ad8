"""Whether a word is a use of the symbol that was asked for."""

import functools
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from hayfork.navigation.names import Name
from hayfork.navigation.records import Match
from hayfork.navigation.resolving import rules, shapes
from hayfork.navigation.resolving.lookup import type_name
from hayfork.navigation.resolving.project import Project
from hayfork.navigation.resolving.resolver import Resolver
from hayfork.navigation.resolving.units import Binding, Spot
from hayfork.navigation.resolving.values import SELF, Use, Value, Values, last_name

_INTERFACE_METHODS = (
    "type/method_elem/name method_elem/name body/*=(?s)[^?:(]*[:(].*/name"
    " body/function_definition/name method_signature|property_signature=(?s)[^?:(]*[:(].*/name"
)
_EMBEDDED = r"(?:^\t+|struct ?\{{ ?)\*?(?:\w+\.)?{}(?:\[.*\])?\s*(?:$|//|`|\}})"
_NO_CLASSES = ("interface_declaration", "object_type")
_PROTOCOL = r"superclasses/*=(?s)(?:\w+\.)?Protocol\b.*"


class Verdict(NamedTuple):
    match: Match
    via: str = ""


SURE, MAYBE, OTHER = Verdict("sure"), Verdict("maybe"), Verdict("other")


class Types:
    """How types and their members are related, in any language."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.resolver = functools.cache(lambda own: Resolver(project, own))

    def make_room(self) -> None:
        self.project.make_room(self.resolver.cache_clear)

    def of(self, spot: Spot) -> Resolver:
        return self.resolver(spot.rules)

    def owners(self, binding: Binding) -> Values:
        """The type that it is a member of."""
        resolver, scope = self.of(binding.leaf), binding.scope
        if scope.is_type:
            return resolver.self_at(scope.last)
        written = binding.extended or binding.leaf.qualifier()[1]
        return resolver.evaluate(written) if written else ()

    def owner_nodes(self, binding: Binding) -> list[Spot]:
        return [each.spot for each in self.owners(binding) if each.spot]

    def identity(self, binding: Binding) -> tuple[object, ...]:
        """The same for all declarations of one symbol."""
        unit, scope = binding.leaf.unit, binding.scope
        if unit.rules.family == "c" and binding.kind != "parameter":
            if owners := self.owner_nodes(binding):
                return owners[0].key, binding.name
            if binding.is_top and not shapes.is_private_in_c(binding):
                return binding.leaf.namespace, binding.name
        if binding.extended:
            return binding.leaf.key
        is_method = unit.rules.separates_methods and binding.kind == "function"
        return unit.path if binding.is_top else scope.key, binding.name, is_method

    def supertypes(self, binding: Binding) -> set[object]:
        """The keys of the types whose member it may override, and the names of a library's."""
        resolver, scope = self.of(binding.leaf), binding.scope
        is_impl = scope.type == "impl_item"
        starts = resolver.any_of(scope.all("trait")) if is_impl else self.owners(binding)
        return {_key(each) for start in starts for each in resolver.lineage(start)}

    def interface_methods(self, spot: Spot) -> list[Spot]:
        """The names of its methods, if any type that has them implements it."""
        is_structural = (
            spot.type == "interface_type"
            or spot.first(f"interface_type {_PROTOCOL}")
            or (spot.type in _NO_CLASSES and spot.rules.is_dynamic)
        )
        lineage = self.of(spot).lineage(Value("type", spot=spot)) if is_structural else ()
        owners = (each.spot for each in lineage if each.spot and each.kind == "type")
        return [name for owner in owners for name in owner.all(_INTERFACE_METHODS)]

    def implements(self, value: Value, interface: Spot) -> bool:
        """By the names of its methods, and in Go by their counts of parameters and results."""

        def shape(function: Spot) -> tuple[int, int]:
            is_list = function.first(r"result=(?s)\(.*")
            results = function.all("parameter_list:-1/*" if is_list else "result")
            return shapes.parameter_count(function), len(results)

        def has(method: Spot) -> bool:
            found = self.of(interface).member((value,), method.text, Use())
            if any(each.kind == "library" for each in found):
                return True
            nodes = (each.binding.node for each in found if each.binding)
            return any(method.rules.is_dynamic or shape(n) == shape(method.above) for n in nodes)

        methods = self.interface_methods(interface)
        return bool(methods) and all(map(has, methods))


class Target:
    """A symbol, or all with a name that has no owner. A library's or removed one has no places."""

    def __init__(
        self,
        types: Types,
        name: Name,
        places: Sequence[tuple[str, int]],
        bindings: Sequence[Binding],
    ) -> None:
        """`places` are the paths and offsets of its definitions. Some may have no binding."""
        self._types, self.name, self.places = types, name, set(places)
        self._is_any = not name.owners
        self._is_whole = len(places) == sum(_is_understood(each.leaf) for each in bindings)
        self.bindings = [each for each in bindings if not each.imported]
        for each in bindings:
            if each.imported:  # an export under another name stands for what it exports
                meanings = types.of(each.leaf).imported(each.imported, each.node)
                self.bindings += (meaning.binding for meaning in meanings if meaning.binding)
        self._names = {name.last, *(each.name for each in self.bindings)}
        self._identities = set() if self._is_any else set(map(types.identity, self.bindings))
        self._families = {rules.family_of(path) for path, _ in places}
        self._homes = set(map(_home, self.bindings)) if self._is_whole and name.owners else set()
        self._supertypes = functools.cache(types.supertypes)
        self._is_embedded = functools.cache(self._find_embedding)

    @property
    def may_be_imported(self) -> bool:
        return not self.bindings or any(
            not each.is_member or each.leaf.rules.family == "jvm" for each in self.bindings
        )

    def is_seen_from(self, path: str) -> bool:
        """False for a file that cannot use it."""
        return not self._homes or any(_is_within(path, each) for each in self._homes)

    def judge(self, path: str, offset: int, leaf: Spot | None) -> Verdict:
        starts = offset, offset - self.name.last.find(self.name.word)
        if any((path, start) in self.places for start in starts):
            return SURE
        if self._is_any and not (leaf and leaf.rules.family in self._families):
            return Verdict("name")
        if leaf is None or not _is_understood(leaf):
            return MAYBE
        own = [each for each in self.bindings if each.leaf.rules.family == leaf.rules.family]
        verdict = self._by_meaning(leaf, own)
        is_ruled_out = verdict == MAYBE and own and self._is_whole and leaf.text == self.name.last
        if is_ruled_out and not any(_may_mean(leaf, each) for each in own):
            verdict = OTHER
        return MAYBE if verdict == OTHER and _may_be_misparsed(leaf) else verdict

    def is_meant_by(self, meanings: Values) -> bool:
        """Whether an import leads to it, or to an unknown module's symbol with its name."""
        return any(
            self._is_it(each.binding)
            if each.binding
            else last_name(each) == self.name.last and (each.kind == "unknown" or not self.places)
            for each in meanings
        )

    def _by_meaning(self, leaf: Spot, own: list[Binding]) -> Verdict:
        resolver = self._types.of(leaf)
        declared = leaf.unit.binding_at(leaf.start, leaf.text)
        is_also_use = shapes.literal_keyed_by(leaf) or leaf.qualifier()[0] == "."
        if declared and not declared.imported and not (is_also_use and declared.kind == "value"):
            meanings: Values = (Value("name", binding=declared),)
            if leaf.rules.family == "python" and not declared.is_top and not declared.scope.is_type:
                meanings = resolver.meaning(leaf) if declared.kind == "value" else meanings
        else:
            meanings = resolver.meaning(leaf)
        verdicts = {self._one(each, leaf, own) for each in meanings if each.kind != "doubt"}
        if verdicts == {OTHER} and any(each.kind == "doubt" for each in meanings):
            return MAYBE
        if len(verdicts) == 1:
            return verdicts.pop()
        # As a fallback's definition beside an import, or a type and a value with one name.
        is_one_name = SURE in verdicts and not any(each.receiver for each in meanings)
        return SURE if is_one_name and MAYBE not in verdicts else MAYBE

    def _is_it(self, binding: Binding) -> bool:
        if binding.name not in self._names:
            return False
        if self._is_any:
            is_shared = binding.is_top or binding.scope.is_type
            is_local = binding.kind in ("value", "parameter") and not is_shared
            return not is_local or binding.place in self.places
        return self._types.identity(binding) in self._identities

    def _one(self, meaning: Value, leaf: Spot, own: list[Binding]) -> Verdict:
        found, receiver = meaning.binding, meaning.receiver
        if found and (self._is_it(found) or (self._is_any and found.name != leaf.text)):
            return SURE
        if found and found.is_member:
            is_related = found.name in self._names and any(
                self._overrides(found, each, receiver) for each in own if each.is_member
            )
            if is_related:
                names = map(type_name, self._types.owner_nodes(found))
                return Verdict("indirect", f"{next(names, '')}.{found.name}".lstrip("."))
        if found:
            return MAYBE if self._may_stand_for(found, own) else OTHER
        if receiver and receiver.kind in ("type", "library"):
            for each in filter(_is_extension, own):
                owners = {_key(owner) for owner in self._types.owners(each)}
                lineage = self._types.of(leaf).lineage(receiver)
                return SURE if any(_key(base) in owners for base in lineage) else MAYBE
        if meaning.kind == "unknown":
            is_macro = leaf.rules.family == "c" and self._is_any and not self._is_whole
            return SURE if is_macro and not leaf.qualifier()[0] else MAYBE
        if meaning.kind == "library" and not self.places:
            if self.name.owners == ("",):  # a module that was removed looks like a library
                return OTHER if self._types.of(leaf).is_standard(meaning) else MAYBE
            is_named = re.search(rf"(?:^|[./]){re.escape(str(self.name))}$", meaning.name)
            return SURE if is_named else OTHER
        if meaning.kind == "library" and any(map(_is_ambient, own)):
            return MAYBE
        if meaning.kind == "library" and receiver:
            for each in own:
                if each.is_member and last_name(receiver) in self._supertypes(each):
                    return Verdict("indirect", f"{last_name(receiver)}.{self.name.last}")
        return OTHER

    def _overrides(self, found: Binding, target: Binding, receiver: Value | None) -> bool:
        """Whether either overrides the other, so that a use of `found` may reach the target."""
        types = self._types
        theirs, ours = ([each for each in types.owners(b) if each.spot] for b in (found, target))
        for below, above in ((ours, theirs), (theirs, ours)):
            classes = [each for each in below if each.spot and each.spot.type not in _NO_CLASSES]
            if any(a.spot and types.implements(b, a.spot) for a in above for b in classes):
                return True
        is_unlike = found.leaf.rules.separates_methods and found.kind != target.kind
        if found.leaf.rules.family == "jvm" and (_home(found) or _home(target)):  # it is private
            return False
        if is_unlike or found.leaf.rules.family == "go":  # embedding overrides nothing
            return False
        if not self._supertypes(found).isdisjoint(map(_key, ours)):
            return True
        bases = self._supertypes(target)
        if bases.isdisjoint(map(_key, theirs)):
            return False
        # A value of a sibling's type takes the member from the base, and never from the target.
        # But Python's `self` may be of a class that has both among its bases.
        is_class = receiver and receiver.spot and "class" in receiver.spot.type
        if receiver and receiver.name == SELF and found.leaf.rules.family == "python":
            return True
        return not (receiver and is_class and _key(receiver) not in bases)

    def _find_embedding(self, method: Binding) -> bool:
        names = map(type_name, self._types.owner_nodes(method))
        return any(self._types.project.files.with_match(_EMBEDDED.format(each)) for each in names)

    def _may_stand_for(self, found: Binding, own: list[Binding]) -> bool:
        """Whether another declaration with the name may only pass the target on."""
        if found.node.type == "method_elem":  # a type that embeds the owner may implement it
            return any(map(self._is_embedded, own))
        if not found.leaf.rules.is_dynamic:
            return False
        if found.kind == "parameter" and any("fixture" in each.heading for each in own):
            return True
        if found.steps and found.steps[-1][0] == ".":  # it is taken from an object by name
            return True
        is_key = found.scope.type == "object"
        # An object's key may be the member of whatever type is expected there.
        if is_key and any(each.scope.is_type and "class" not in each.scope.type for each in own):
            return True
        value = found.node.first(found.binder.value) if found.binder else None
        is_copy = value is not None and value.text.rpartition(".")[2] == found.name
        return is_copy and (is_key or not found.scope.is_type)


def _is_understood(leaf: Spot) -> bool:
    """Whether it is a name in code that parsed."""
    is_name = leaf.type.endswith(("identifier", "_pattern", "_parameter")) and not leaf.children
    is_lost = leaf.enclosing({"ERROR"}) or leaf.above.type == "token_tree"
    return not is_lost and (is_name or shapes.indexed_by(leaf) is not None)


def _may_be_misparsed(leaf: Spot) -> bool:
    """A syntax error puts the scopes of its function in doubt, and a lost bracket all of them."""
    *inner, root = [leaf, *leaf.ancestors()]
    if not root.node.has_error:
        return False
    count = leaf.piece.text.count
    is_open = count(b"{") != count(b"}") or count(b"(") != count(b")")
    return is_open or any(each.type in rules.FUNCTIONS and each.node.has_error for each in inner)


def _key(value: Value) -> object:
    return value.spot.key if value.kind == "type" and value.spot else last_name(value)


def _is_ambient(binding: Binding) -> bool:
    """Whether it may describe a library, or add to one, as TypeScript's `declare` does."""
    is_stub = binding.leaf.unit.path.endswith((".d.ts", ".pyi"))
    return is_stub or binding.leaf.enclosing({"ambient_declaration"}) is not None


def _is_extension(binding: Binding) -> bool:
    """Whether it can be called on a type that does not have it among its own members."""
    if binding.leaf.rules.family == "rust":
        return binding.scope.type == "trait_item" or bool(binding.scope.first("trait"))
    return binding.leaf.rules.family != "go" and binding.extended is not None


def _home(binding: Binding) -> str:
    """What can name it: a file, a folder's own files, all below a `folder/`, or if empty any."""
    path, own = binding.leaf.unit.path, binding.leaf.rules
    is_local = binding.node.enclosing(rules.FUNCTIONS) and not (binding.is_top or binding.is_member)
    if is_local and own.family != "c":  # there a function may declare what another file defines
        return path
    is_function = binding.kind == "function"
    is_private = is_function and own.private and re.search(own.private, binding.heading)
    if own.family == "go" and binding.name[0].islower():
        return posixpath.dirname(path)
    if own.family == "rust" and is_private and not _is_extension(binding):
        return f"{posixpath.dirname(path)}/"
    return path if is_private and own.family == "jvm" else ""


def _is_within(path: str, home: str) -> bool:
    is_below = home.endswith("/") and path.startswith(home)
    return is_below or home in ("", path, path.rpartition("/")[0])


def _may_mean(leaf: Spot, target: Binding) -> bool:
    """False if the way it is written rules the target out, whatever its type."""
    own, use, (dot, before) = leaf.rules, shapes.use_of(leaf), leaf.qualifier()
    is_member = target.is_member
    if leaf.unit.imports_around(leaf)[1]:
        return not is_member or target.kind != "function" or own.has_namespaces
    if leaf.unit.source.language != target.leaf.unit.source.language and own.family == "jvm":
        return True
    if (literal := shapes.literal_keyed_by(leaf)) and target.kind == "function":
        if leaf.type == "shorthand_property_identifier" or own.family == "go":
            return not is_member or target.node.type == "method_signature"
        # An object may stand for an interface, and a pattern may take anything apart.
        return literal.type == "object_pattern" or target.node.type == "method_signature"
    if literal or shapes.indexed_by(leaf):
        return True
    if not dot and is_member and target.kind in ("function", "value") and not own.has_implicit_self:
        return leaf.type in ("shorthand_property_identifier", "property_identifier")
    if dot in (".", "->") and not is_member and own.family in ("rust", "c"):
        return False
    if own.family == "go" and before and not is_member and before.children:
        return False
    if not _is_within(leaf.unit.path, _home(target)):
        return False
    if target.kind == "function":
        if dot == "." and own.family == "rust" and not shapes.has_self(target.node):
            return False
        # Go's `(*T).method(value)`
        is_expression = own.family == "go" and before and before.type == "parenthesized_expression"
        is_expression = is_expression and use.arity == shapes.parameter_count(target.node) + 1
        if not (is_expression or shapes.takes(target.node, use.arity, is_method_call=dot == ".")):
            return False
    return shapes.fits(target, use)
