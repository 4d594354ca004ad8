"""Which declarations a name may mean: in its scopes, through imports, or as a member."""

import itertools
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator

from hayfork.navigation.resolving import project, rules, shapes
from hayfork.navigation.resolving.imports import Import
from hayfork.navigation.resolving.project import Project
from hayfork.navigation.resolving.units import Binding, Spot, Unit
from hayfork.navigation.resolving.values import (
    ARRAY,
    DOUBT,
    SELF,
    TUPLE,
    UNKNOWN,
    Given,
    Use,
    Value,
    Values,
    instances,
    last_name,
    substituted,
    union,
)

_MAX_DEPTH = 90  # well within Python's limit on recursion
_MAX_BASES = 60
_ANY, _PATH = Use(), Use("path")
_DEFAULT_EXPORT = r"\bexport\s+default\b|\bexport\s*=|\bmodule\.exports\s*="
_FIXTURE = re.compile(rb"TEST_[FP]\((\w+),[^()]*\)\s*\Z")
_MERGES = ("intersection_type", "object")  # none of their parts comes before the others
_BLOCKS = ("block", "for_statement", "with_statement", "except_clause", "module")
_LOOPS = re.compile(r"(?:for|while|do)_")


def named(bindings: Iterable[Binding]) -> Values:
    return tuple(Value("name", binding=each) for each in bindings)


class Lookup(ABC):
    """A member's lookup needs the type of what is before the dot, which `Resolver` adds."""

    def __init__(self, project: Project, own: rules.Rules) -> None:
        self.project, self.rules = project, own
        self._answers: dict[Hashable, Values] = {}
        self._depth = 0

    @abstractmethod
    def evaluate(self, spot: Spot) -> Values: ...

    @abstractmethod
    def value_of(self, meanings: Values) -> Values: ...

    @abstractmethod
    def self_at(self, spot: Spot) -> Values: ...

    @abstractmethod
    def destructured(self, pattern: Spot) -> Values: ...

    def once(self, key: Hashable, find: Callable[[], Values], circular: Values = UNKNOWN) -> Values:
        if key not in self._answers:
            if self._depth > _MAX_DEPTH:
                return UNKNOWN
            self._answers[key] = circular
            self._depth += 1
            try:
                self._answers[key] = find()
            finally:
                self._depth -= 1
        return self._answers[key]

    def any_of(self, spots: Iterable[Spot]) -> Values:
        return union(map(self.evaluate, spots))

    def meaning(self, leaf: Spot) -> Values:
        return self.once(("meaning", leaf), lambda: self._meaning(leaf))

    def _meaning(self, leaf: Spot) -> Values:
        name, use, own = leaf.text, shapes.use_of(leaf), leaf.rules
        statement, imports = leaf.unit.imports_around(leaf)
        if imports:
            return self._in_import(name, statement, imports)
        if holder := shapes.indexed_by(leaf):
            return self.member(self.evaluate(holder), name, use)
        dot, before = leaf.qualifier()
        if before:
            receivers = self.evaluate(before)
            if dot == "->":
                receivers = union(self._pointed_to(each) for each in receivers)
            is_path = dot == "::" and own.family == "rust" and use.role != "type"
            found = self.member(receivers, name, use._replace(arity=None) if is_path else use)
            is_own = own.is_dynamic and before.text in ("self", "this")
            if is_own and any(v.kind == "library" and not self.is_standard(v) for v in found):
                return UNKNOWN  # a mixin's may be elsewhere
            return found
        if literal := shapes.literal_keyed_by(leaf):
            return self._key(leaf, literal)
        if leaf.above.type == "switch_label":  # an enum's constant needs no qualifier there
            subject = leaf.above.all("../../../condition")
            found = self.member(self.any_of(subject), name, use)
            return _declared_ones(found) or self.look_up(name, leaf, use) + DOUBT
        return UNKNOWN if dot == "." else self.look_up(name, leaf, use)

    def _key(self, leaf: Spot, literal: Spot) -> Values:
        found, name = UNKNOWN, leaf.text
        if literal.type in ("composite_literal", "struct_expression", "object_creation_expression"):
            found = self.member(self.evaluate(literal), name, Use("value"))
        elif literal.type == "object_pattern":
            found = self.member(self.destructured(literal), name, Use("value"))
        is_shorthand = leaf.type == "shorthand_property_identifier"
        if is_shorthand or "shorthand_field_init" in leaf.above.type:
            return self.look_up(name, leaf, Use("value")) + (DOUBT if found == UNKNOWN else found)
        if leaf.rules.family == "go" and all(each.kind == "unknown" for each in found):
            return self.look_up(name, leaf, Use("value")) + found  # it may be a map's
        if leaf.rules.family == "go" and found[0].name.startswith(ARRAY):
            return self.look_up(name, leaf, Use("value"))
        return found

    # Scopes

    def look_up(self, name: str, at: Spot, use: Use, skip: Spot | None = None) -> Values:
        """A bare name. `skip` is an import statement that it is in."""
        own = at.rules
        doubt: Values = ()
        if name in own.self_words:
            return self.self_at(at)
        is_in_function = False
        for scope in filter(lambda each: each.is_scope, at.ancestors()):
            if scope.parent is None:
                break
            is_in_body = scope.type in rules.BODIES or at.start >= scope.last.start
            found = [each for each in at.unit.bindings(name, scope) if each.node is not skip]
            if scope.is_type and (own.family != "python" or is_in_function or not is_in_body):
                # A constructor's parameters, and type parameters.
                found = [
                    each
                    for each in found
                    if (each.kind == "parameter" and own.has_implicit_self)
                    or (each.kind == "type" and "parameter" in each.node.type)
                ]
            elif found and own.family == "python" and scope.type in rules.FUNCTIONS:
                statements = {spot.above.type for spot in at.unit.leaves(name, scope)}
                is_global = statements & {"global_statement", "nonlocal_statement"}
                found = found if is_in_body and not is_global else []
            if meanings := self._chosen(_visible(found, at, scope), use):
                return meanings + doubt
            if own.has_implicit_self and is_in_body and (scope.is_type or _is_detached(scope)):
                members = self.member(self.self_at(scope.last), name, use, is_bare=True)
                if declared := _declared_ones(members):
                    return declared + doubt
                if own.family == "csharp" and use.role == "value" and UNKNOWN[0] in members:
                    doubt = DOUBT  # an inherited property looks like a type
            if wild := self._through_wildcards(name, at.unit, scope, use):
                return wild
            if scope.type == "mod_item":
                return self._undeclared(name, at)
            is_in_function = is_in_function or scope.type in rules.FUNCTIONS
            if scope.type == "lambda_literal":  # which may have a receiver of its own
                doubt = DOUBT
        return (self._at_top(name, at, use, skip) or self._undeclared(name, at)) + doubt

    def _at_top(self, name: str, at: Spot, use: Use, skip: Spot | None) -> Values:
        unit = at.unit
        found = [each for each in unit.bindings(name) if each.node is not skip]
        own = (each for each in found if not (each.imported and each.imported.is_export))
        if meanings := self._chosen((each for each in own if not each.is_member), use):
            return meanings
        folder, is_go = posixpath.dirname(unit.path), unit.rules.family == "go"
        if is_go and (meanings := self._in_go_package(folder, name, use, unit.package)):
            return meanings
        if unit.rules.has_namespaces and name not in unit.rules.builtins:
            spaces = [at.namespace]
            while spaces[-1] and unit.rules.family != "jvm":
                spaces.append(spaces[-1].rpartition(".")[0])
            for space in spaces:
                if meanings := self._in_namespace(space, name, unit, use):
                    return meanings
        is_exporting = unit.rules.family == "javascript"
        return () if is_exporting else self._through_wildcards(name, unit, None, use)

    def _undeclared(self, name: str, at: Spot) -> Values:
        own, use = at.rules, shapes.use_of(at)
        if name in own.builtins:
            is_anything = name in ("object", "any") and use.role != "call"
            return UNKNOWN if is_anything else (Value("library", name),)
        is_crate = own.family == "rust" and use.role == "path" and name.islower()
        if is_crate and not any(each.scope.holds(at) for each in at.unit.wildcards):
            return self._module(self.project.module("rust", name, ""), name)
        is_type = name[:1].isupper() and use.role != "call" and own.family != "c"
        is_package = use.role == "path" or at.above.type == "scoped_type_identifier"
        if own.has_namespaces and (own.family != "jvm" or is_type or is_package):
            declared = self._declared(name, at.unit, at.unit.package)
            # Other files of C# and C++ may have opened its namespace for this one.
            if own.family != "jvm" and (found := self._chosen(declared or [], use)):
                return found + (UNKNOWN if own.family == "c" else DOUBT)
            if (is_type or is_package) and declared is not None:
                return (Value("library", name, spot=at),)
        return (Value("unknown", name),)

    def _chosen(self, bindings: Iterable[Binding], use: Use) -> Values:
        """Those that fit the use, with imports followed."""
        fitting = [each for each in bindings if shapes.fits(each, use)]
        found = union(
            self.imported(each.imported, each.node, use) if each.imported else named([each])
            for each in fitting
        )
        # An import may be of another thing with the name, as Rust's function in its own module is.
        known = tuple(each for each in found if not (each.kind == "unknown" and each.receiver))
        return known or found

    # Imports and modules

    def imported(self, each: Import, statement: Spot, use: Use = _ANY) -> Values:
        use = use._replace(arity=None)
        return self.once((each, statement, use), lambda: self._imported(each, statement, use), ())

    def _imported(self, each: Import, statement: Spot, use: Use) -> Values:
        own, names = statement.rules, list(each.names)
        if each.module:
            folder = posixpath.dirname(statement.unit.path)
            found = self._module(self.project.module(own.family, each.module, folder), each.module)
            if statement.type == "variable_declarator" and not names:  # `module.exports = a`
                exported = self.member(found, "default", use)
                found = exported if all(value.binding for value in exported) else found
        elif own.has_namespaces:
            found = (Value("library", spot=statement),)
        else:
            first = names.pop(0)
            found = self.path_start(first, statement) or self.look_up(
                first, statement.last, _PATH if names else use, statement
            )
            if own.family == "rust" and found == (Value("unknown", first),):
                found = self._module(self.project.module("rust", first, ""), first)
        for number, name in enumerate(names, 1):
            step = use if number == len(names) else _PATH
            found = self.member(self.value_of(found), name, step)
        return found

    def _in_import(self, name: str, statement: Spot, imports: list[Import]) -> Values:
        found = []
        for each in imports:
            if name in each.names:
                last = len(each.names) - each.names[::-1].index(name)
                found.append(self.imported(each._replace(names=each.names[:last]), statement))
            elif name == each.local:
                found.append(self.imported(each, statement))
        return union(found) if found else (Value("module", name),)

    def path_start(self, word: str, at: Spot) -> Values:
        """Rust's `crate`, `self` and `super`."""
        if at.rules.family != "rust" or word not in ("crate", "self", "super"):
            return ()
        if word == "crate":
            return self._module(self.project.rust_root(at.unit.path), word)
        inside = at.enclosing({"mod_item"})
        if word == "self":
            return (Value("module", at.unit.path, inside),)
        if inside:
            return self.path_start("self", inside)
        return self._module(self.project.rust_parent(at.unit.path), word)

    @staticmethod
    def _module(path: str, written: str) -> Values:
        if path == project.LIBRARY:
            return (Value("library", written),)
        return UNKNOWN if path == project.UNKNOWN else (Value("module", path),)

    def _in_module(self, module: Value, name: str, use: Use) -> Values:
        path, inside = module.name, module.spot
        if unit := inside.unit if inside else self.project.unit(path):
            if name == "super" and unit.rules.family == "rust":
                if inside:
                    return self.path_start(name, inside.last)
                return self._module(self.project.rust_parent(path), name)
            if found := self._in_file(unit, inside, name, use):
                return found
        elif found := self._in_go_package(path, name, use):
            return found
        if unit is None or path.endswith("/__init__.py"):
            inner = self.project.python_module(f"{path.removesuffix('/__init__.py')}/{name}")
            return (Value("module", inner),) if inner else ()
        if name != "default" and b"module.exports" in unit.data:
            exported = self.value_of(self._in_file(unit, None, "default", _ANY))
            return self.member(exported, name, use)
        return ()

    def _in_file(self, unit: Unit, inside: Spot | None, name: str, use: Use) -> Values:
        def find() -> Values:
            found = [each for each in unit.bindings(name, inside) if not each.is_member]
            if unit.rules.family != "javascript":
                return self._chosen(found, use) or self._through_wildcards(name, unit, inside, use)
            if name == "default" and not found:
                return union(map(self._default_export, unit.matches(_DEFAULT_EXPORT)))
            is_common_js = b"exports" in unit.data or unit.path.endswith(".d.ts") or inside
            exported = [each for each in found if _is_exported(each)]
            return (
                self._chosen(exported, use)
                or self._through_wildcards(name, unit, inside, use)
                or self._chosen(found if is_common_js else [], use)
            )

        return self.once((unit, inside, name, use), find, ())

    def _default_export(self, keyword: Spot) -> Values:
        statement = keyword.above if keyword.type == "export" else keyword.above.above
        value = statement.named[-1] if statement.named else statement
        leaf = value.first("name") or (None if value.children else value)
        binding = leaf and leaf.unit.binding_at(leaf.start, leaf.text)
        return named([binding]) if binding else self.meaning(leaf) if leaf else self.evaluate(value)

    def _through_wildcards(self, name: str, unit: Unit, scope: Spot | None, use: Use) -> Values:
        def find() -> Values:
            found: list[Values] = []
            for each in unit.wildcards:
                if each.imported and (each.scope is scope or (scope is None and each.is_top)):
                    for source in self.value_of(self.imported(each.imported, each.node, _PATH)):
                        if source.kind == "module":
                            found.append(self._in_module(source, name, use))
                        else:
                            found.append(_declared_ones(self.member((source,), name, use)))
            return union(found)

        return self.once(("*", unit, scope, name, use), find, ()) if unit.wildcards else ()

    def _in_go_package(self, folder: str, name: str, use: Use, package: str = "") -> Values:
        def find() -> Values:
            units = self.project.in_package(folder, name)
            return named(
                each
                for unit in units
                if (unit.package == package if package else not unit.package.endswith("_test"))
                for each in unit.bindings(name)
                if not (each.imported or each.is_member) and shapes.fits(each, use)
            )

        return self.once((folder, name, use.role, package), find)

    def _declared(self, name: str, user: Unit, space: str) -> list[Binding] | None:
        """At the top level of any file, or only in the namespace. None if too many must be read."""
        if user.rules.family == "jvm" and space:
            units = self.project.in_jvm_package(space, name, user.source.language)
        elif (paths := self.project.declaring(name, user.source.language)) is not None:
            units = list(self.project.units(paths))
        else:
            return None
        every = (each for unit in units for each in unit.bindings(name))
        found = [each for each in every if not (each.imported or each.is_member)]
        if user.rules.family != "c":
            return found
        # What another source file keeps to itself is seen only if that file is included.
        shared = [each for each in found if not shapes.is_private_in_c(each)]
        is_included = [
            each for each in shared if posixpath.basename(each.leaf.unit.path).encode() in user.data
        ]
        return is_included or shared

    def _in_namespace(self, space: str, name: str, user: Unit, use: Use) -> Values:
        found = self._declared(name, user, space) or []
        return self._chosen((each for each in found if each.leaf.namespace == space), use)

    # Members

    def member(self, receivers: Values, name: str, use: Use, *, is_bare: bool = False) -> Values:
        def one(receiver: Value) -> Values:
            found: Values = ()
            if receiver.kind == "doubt":
                return DOUBT
            if receiver.kind == "module":
                found = self._in_module(receiver, name, use)
            elif receiver.kind == "library":
                return self._in_library(receiver, name, use)
            elif receiver.kind == "type" and name == "prototype":
                return instances((receiver,))
            elif receiver.kind == "type":
                key = receiver, name, use, is_bare
                found = self.once(key, lambda: self._in_type(receiver, name, use, is_bare))
            return found or (Value("unknown", name, receiver=receiver),)

        found = union(map(one, receivers))
        # If only some types of a union have it, the value has been narrowed to those.
        return tuple(each for each in found if not _is_lacking(each)) or found

    def _in_library(self, receiver: Value, name: str, use: Use) -> Values:
        path, at, kind = receiver.name, receiver.spot, last_name(receiver)
        if at and at.rules.has_namespaces and not (receiver.is_instance or receiver.arguments):
            own = at.rules
            is_package = own.family == "jvm" and name.islower() and use.role == "path"
            if not is_package and not re.match(r"(?:std|System|javax?|kotlin)\b", path):
                if (declared := self._declared(name, at.unit, path)) is None:
                    return UNKNOWN
                exact = [each for each in declared if each.leaf.namespace == path]
                near = [each for each in declared if each.leaf.namespace.endswith(f".{path}")]
                if found := self._chosen(exact or near, use):
                    return found
                if own.family == "c" and path:  # a macro may have opened the namespace
                    return UNKNOWN
        if receiver.is_instance and kind in self.rules.wrappers:
            inner = self.member(receiver.arguments[0], name, use) if receiver.arguments else UNKNOWN
            # A lock gives a result in one library and a guard in another, so a guard is both.
            effect = self.rules.effects.get(name)
            if not effect or any(each.binding for each in inner):
                return inner
            if (kind, effect) != ("Guard", "inner") and inner[0].kind == "library":
                return inner
        elif not self._is_opaque(receiver):
            return (Value("unknown", name),)
        return (Value("library", f"{path}.{name}".lstrip("."), at, receiver=receiver),)

    def _is_opaque(self, value: Value) -> bool:
        """Whether all the members of a library's value are the library's."""
        own, kind = self.rules, last_name(value)
        if kind in ("Any", "unknown", "dynamic"):
            return False
        if value.is_instance and value.arguments:
            is_plain = kind in (ARRAY, TUPLE, *own.containers, *rules.MAPS, *rules.FUTURES)
            is_known = is_plain or (own.family == "python" and self.is_standard(value))
            return is_known or not (own.is_dynamic or own.family == "rust")  # it may be a proxy
        # A library's variable may stand for any object, as Flask's `g` does.
        is_variable = "." in value.name and not value.is_instance and not kind[:1].isupper()
        return not (own.is_dynamic and is_variable) or self.is_standard(value)

    def is_standard(self, value: Value) -> bool:
        first = value.name.partition(".")[0]
        return first in rules.STANDARD_MODULES or first in self.rules.builtins

    def _pointed_to(self, value: Value) -> Values:
        """C++ lets any type give `->` a meaning."""
        if value.kind == "library":
            kind = last_name(value)
            if kind in ("unique_ptr", "shared_ptr", "optional") and value.arguments:
                return value.arguments[0]
            is_plain = kind in (*self.rules.containers, *rules.MAPS, "string")
            return (value,) if is_plain and value.name.startswith("std.") else UNKNOWN
        spot = value.spot
        is_smart = spot and spot.unit.data.find(b"operator->", spot.start, spot.end) >= 0
        return UNKNOWN if is_smart else (value,)

    def _in_type(self, receiver: Value, name: str, use: Use, is_bare: bool) -> Values:
        outside: Values = ()
        overload: Values = ()
        owner = receiver.spot
        if owner and owner.type in _MERGES and not self._own_members(owner, name):
            parts = self.member(instances(tuple(self._new_bases(receiver, set()))), name, use)
            return _declared_ones(parts) or parts
        for each in self.lineage(receiver):
            if not (each.kind == "type" and each.spot):
                if each.kind == "library" and last_name(each) not in rules.EMPTY_BASES:
                    if is_bare:
                        outside += UNKNOWN if each.arguments else ()
                    else:
                        outside += self.member(instances((each,)), name, use)
                elif each.kind != "library":
                    outside += UNKNOWN
                continue
            found = [b for b in self._own_members(each.spot, name) if shapes.fits(b, use)]
            fitting = [b for b in found if b.kind != "function" or shapes.takes(b.node, use.arity)]
            given = dict(each.given) | {SELF: (receiver,)} | dict(type_arguments(each))
            meanings = tuple(
                Value("name", binding=b, given=tuple(given.items()), receiver=receiver)
                for b in fitting or found
            )
            if fitting and fitting[0].node.type == "shorthand_property_identifier":
                return self.look_up(name, fitting[0].leaf, use)
            if fitting:
                return meanings
            overload = overload or meanings
            if each.spot.rules.family == "go":  # an embedded field has its type's name
                for base in each.spot.all(each.spot.rules.types.get(each.spot.type, "")):
                    if base.text.rpartition(".")[2] == name:
                        return instances(self.evaluate(base))
        return union([outside]) if outside else overload

    def _own_members(self, owner: Spot, name: str) -> list[Binding]:
        found = [each for each in owner.unit.bindings(name, owner) if not each.imported]
        # What is assigned to a declared member is of the declared type.
        if owner.rules.is_dynamic:
            found = [b for b in found if b.kind != "value" or b.node.first("type")] or found
        if owner.rules.has_implicit_self and found and name == type_name(owner):  # a constructor
            found = [each for each in found if each.kind != "function"]
        if owner.type == "type_spec" and not found:
            for unit in self.project.in_package(posixpath.dirname(owner.unit.path), name):
                for each in unit.bindings(name):
                    added = each.extended
                    if added and re.findall(r"\w+", added.text)[:1] == [type_name(owner)]:
                        found += [each] if unit.package == owner.unit.package else []
        return found

    def lineage(self, value: Value) -> Iterator[Value]:
        """A type, and then all from which it takes members, the nearest first."""
        seen, pending = {value.spot}, [value]
        for each in itertools.islice(pending, _MAX_BASES):
            yield each
            if each.kind == "type" and each.spot:
                for is_near in (True, False):
                    for part in self._parts(each, is_near=is_near):
                        if part.spot not in seen:
                            seen.add(part.spot)
                            yield part
                            pending += self._new_bases(part, seen)
                pending += self._new_bases(each, seen)
        if len(pending) > _MAX_BASES:
            yield from UNKNOWN

    def _new_bases(self, value: Value, seen: set[Spot | None]) -> list[Value]:
        written = self.bases(value.spot) if value.spot else ()
        bases = substituted(written, (*value.given, *type_arguments(value)))
        new = [each for each in bases if each.kind != "type" or each.spot not in seen]
        seen.update(each.spot for each in new)
        return new

    def bases(self, owner: Spot) -> Values:
        def find() -> Values:
            written = owner.all(owner.rules.types.get(owner.type, ""))
            if owner.type == "type_parameter":  # a clause after the parameters may add bounds
                for clause in owner.scope.all(rules.CONSTRAINTS):
                    if clause.named[0].text == type_name(owner):
                        written += clause.all(rules.BOUNDS)
            return tuple(each for spot in written for each in self.evaluate(spot))

        return self.once(("bases", owner), find)

    def _parts(self, value: Value, *, is_near: bool) -> Values:
        """Where else a type has members: Rust's `impl`s, partial classes and companion objects."""
        owner = value.spot
        if owner is None or not (name := type_name(owner)):
            return ()

        def is_its_impl(spot: Spot) -> bool:
            extended = self.self_at(spot.last) if spot.type == "impl_item" else ()
            return any(each.spot and each.spot.key == owner.key for each in extended)

        def find() -> Values:
            if owner.type in ("struct_item", "enum_item", "union_item", "trait_item"):
                paths = [owner.unit.path] if is_near else self.project.declaring(name, "rust")
                keyword, units = rf"\bimpl\b(?=[^{{;]*\b{name}\b)", self.project.units(paths or [])
                impls = (spot.above for unit in units for spot in unit.matches(keyword))
                parts = sorted(filter(is_its_impl, impls), key=lambda each: bool(each.all("trait")))
            elif not is_near:
                parts = []
            elif owner.all("modifier=partial"):
                nodes = (each.node for each in self._declared(name, owner.unit, "") or [])
                parts = [n for n in nodes if n.is_type and n.namespace == owner.namespace]
            elif owner.type == "interface_declaration" and owner.rules.is_dynamic:
                nodes = (each.node for each in owner.unit.bindings(name, owner.scope))
                parts = [node for node in nodes if node.is_type]
            else:
                parts = owner.all("class_body/companion_object")
            return tuple(Value("type", spot=each) for each in parts)

        found = self.once(("parts", owner, is_near), find, ())
        return tuple(value._replace(spot=each.spot, name="") for each in found)


def _declared_ones(meanings: Values) -> Values:
    return tuple(each for each in meanings if each.binding)


def _is_lacking(meaning: Value) -> bool:
    holder = meaning.receiver
    return bool(meaning.kind == "unknown" and holder and holder.kind == "type" and not holder.name)


def type_name(owner: Spot) -> str:
    name = owner.first("name type_identifier|identifier:0")
    return name.text if name else ""


def type_arguments(value: Value) -> Given:
    """The names of a generic type's parameters, with what this one was given for them."""
    if not (value.arguments and value.spot):
        return ()
    written = value.spot.all(rules.TYPE_PARAMETERS)
    names = (type_name(each) or each.text for each in written if "lifetime" not in each.type)
    return tuple(zip(names, value.arguments, strict=False))


def _is_detached(scope: Spot) -> bool:
    """Whether it is a method that is written outside its class."""
    is_method = scope.type in rules.FUNCTIONS and detached_owner(scope) is not None
    return is_method or bool(fixture_of(scope))


def fixture_of(block: Spot) -> str:
    """The class of which GoogleTest makes a test's body a method."""
    is_test = block.type == "compound_statement" and block.scope.parent is None
    found = is_test and _FIXTURE.search(block.unit.data, max(block.start - 200, 0), block.start)
    return found[1].decode() if found else ""


def detached_owner(function: Spot) -> Spot | None:
    """As `A` in C++'s `A::f() {}` and Kotlin's `fun A.f() {}`."""
    name = function.first("name declarator") if function.rules.has_implicit_self else None
    while name and name.named and name.type not in ("destructor_name", "operator_name"):
        inner = name.first("declarator name *:-1")
        name = None if inner is name else inner  # as it is if the parser made a node up
    return name.qualifier()[1] if name else None


def _visible(found: list[Binding], at: Spot, scope: Spot) -> list[Binding]:
    """A variable is not seen in its own value, and a later one hides an earlier one."""

    def is_set(each: Binding) -> bool:
        value = each.binder and each.node.first(each.binder.value)
        otherwise = each.node.type == "let_condition" and scope.first("alternative")
        is_hidden = any(part and part.holds(at) for part in (value, otherwise))
        return each.leaf.start <= at.start and not is_hidden

    variables = [each for each in found if each.kind == "value"]
    if not variables:
        return found
    earlier = [each for each in variables if is_set(each)]
    if not at.rules.is_dynamic or scope.is_type:
        return earlier[-1:] or [each for each in found if each.kind != "value"]
    if at.rules.family != "python" or any(each.node.first("type") for each in variables):
        return found
    if "comprehension" in scope.type or scope.type == "generator_expression":
        return [each for each in found if not any(v.holds(at) for v in each.node.all("right"))]
    # The last assignment counts alone if every way to here passes it.
    between = list(itertools.takewhile(lambda each: each is not scope, at.ancestors()))
    is_repeated = any(_LOOPS.match(each.type) or each.type in rules.FUNCTIONS for each in between)
    if is_repeated and found[-1] not in earlier:
        return found
    blocks = earlier[-1].leaf.ancestors() if earlier else ()
    block = next((each for each in blocks if each.type in _BLOCKS or each is scope), None)
    if block and block.holds(at):
        return earlier[-1:]
    return [each for each in found if each.kind != "value" or each in earlier] or found


def _is_exported(binding: Binding) -> bool:
    holders = [binding.node, *itertools.islice(binding.node.ancestors(), 3)]
    return any(each.type == "export_statement" for each in holders)
