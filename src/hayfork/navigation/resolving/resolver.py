"""The type of an expression, as far as declarations say it. What they do not say is unknown."""

import itertools
import re

from hayfork.navigation.resolving import rules, shapes
from hayfork.navigation.resolving.lookup import Lookup, detached_owner, fixture_of, type_arguments
from hayfork.navigation.resolving.units import Binding, Spot
from hayfork.navigation.resolving.values import (
    ARRAY,
    DOUBT,
    SELF,
    TUPLE,
    UNKNOWN,
    Use,
    Value,
    Values,
    instances,
    last_name,
    library,
    substituted,
    union,
)

_INFERRED = ("var", "auto")
_PROPERTY = re.compile(r"@[\w.]*(?:property|setter|deleter)\b|(?:^|\s)[gs]et\s+\Z")
_MAKERS = ("new", "with_capacity", "default", "pin")  # in Rust's library
_MAX_RETURNS = 8


class Resolver(Lookup):
    """For the files of one language."""

    def evaluate(self, spot: Spot) -> Values:
        return self.once(spot, lambda: self._evaluate(spot))

    def _evaluate(self, spot: Spot) -> Values:
        forms, data = spot.rules.forms, spot.unit.data
        lead = chr(data[min(spot.start, len(data) - 1)])
        form = forms.get(spot.type + lead) or forms.get(spot.type)
        if form is None and spot.type.endswith(("identifier", "crate")):
            form = ("name",)
        if form is None or spot.type == "ERROR":
            return UNKNOWN
        operation, *paths = form
        parts = spot.all(paths[0]) if paths else []
        match operation:
            case "name":
                return self._name(spot)
            case "same" | "instance":
                found = self.any_of(parts) if parts else UNKNOWN
                if spot.type == "binary_operator" and any(v.spot and v.is_instance for v in found):
                    return found + DOUBT  # its class may give the operator any result
                return instances(found) if operation == "instance" else found
            case "call":
                return self._call(spot, parts[0]) if parts else UNKNOWN
            case "generic":
                given = tuple(instances(self.evaluate(each)) for each in spot.all(paths[1]))
                if spot.unit.data.endswith(b"<>", 0, spot.end):
                    given = (UNKNOWN,)
                bases = (each for part in parts for each in self.evaluate(part))
                return union(self._applied(each, given) for each in bases)
            case "array":
                return library(ARRAY, instances(self.evaluate(parts[0])) if parts else UNKNOWN)
            case "tuple":
                items = [instances(self.evaluate(each)) for each in parts]
                return items[0] if len(items) == 1 else library(TUPLE, *items)
            case "index" | "unwrap":
                return self._step(operation, self.evaluate(parts[0]), spot) if parts else UNKNOWN
            case "self" | "super" if (outer := spot.qualifier()[1]) or spot.named:
                # As `Outer.this` in Java, and `this@label` in Kotlin.
                return instances(self.evaluate(outer)) if outer and operation == "self" else UNKNOWN
            case "self":
                is_path = spot.unit.data.startswith(b"::", spot.end)
                return self.path_start("self", spot) if is_path else instances(self.self_at(spot))
            case "super":
                return self._super(spot)
            case "own" if not spot.is_type:  # C's `struct name`
                return self.any_of(spot.all("name")) or UNKNOWN
            case "own":
                return (Value("type", spot=spot, is_instance=spot.type != "class"),)
            case "function":
                return (Value("function", spot=spot),)
            case "literal" if holder := spot.qualifier()[1]:  # Rust's `pair.0`
                position = int(re.sub(r"\D", "", spot.text)[:3] or 0)
                return union(self._part("#", each, position) for each in self.evaluate(holder))
            case "literal":
                return self._quoted_type(spot) or library("literal")
        return ()

    def _name(self, leaf: Spot) -> Values:
        name = leaf.text
        if found := self.path_start(name, leaf) if not leaf.qualifier()[0] else ():
            return found
        is_declared = leaf.field == "name" and leaf.above.type != "struct_expression"
        if is_declared and (binding := leaf.unit.binding_at(leaf.start, name)):
            return self._declared_value(binding)
        if name in leaf.rules.self_words:  # as `typing.Self`
            return self.self_at(leaf)
        found = self.value_of(self.meaning(leaf))
        return self._narrowed(leaf, found) if leaf.rules.narrows and found != UNKNOWN else found

    def _narrowed(self, leaf: Spot, declared: Values) -> Values:
        """A variable may also be of each type that it has been tested for."""
        function = leaf.enclosing(rules.FUNCTIONS)
        if function is None or not any(leaf.unit.offsets(word, function) for word in rules.TESTS):
            return declared
        found = [declared]
        branch = next((each for each in leaf.ancestors() if each.field == "consequence"), None)
        test = branch and branch.above.first("condition")
        if test and re.search(r"\b(?:not|or)\b|!|\|\|", test.text):
            test = None  # it may hold for other types
        for tested in leaf.unit.leaves(leaf.text, function):
            while tested.above.end == tested.end and tested.qualifier()[0]:
                tested = tested.above
            types = tested.all(leaf.rules.narrows) if tested.end < leaf.start else []
            if types and tested.above.named[0] is tested:
                values = instances(self.any_of(types))
                is_same = leaf.unit.data.endswith(tested.text.encode(), 0, leaf.end)
                is_proved = test and test.holds(tested) and is_same
                if is_proved and all(each.kind == "type" for each in values):
                    return values
                found += (union(v.arguments) if v.name == TUPLE else (v,) for v in values)
        return union(found)

    def _quoted_type(self, string: Spot) -> Values:
        """Python's `"a.B"`, where a type is expected."""
        is_cast = string.unit.data.endswith(b"cast(", 0, string.start)
        is_type = is_cast or string.field == "subscript"
        is_type = is_type or string.enclosing({"type"}) is not None
        if string.rules.family != "python" or not is_type:
            return ()
        if not re.fullmatch(r"""["'][\w.]+(?: \| None)?["']""", string.text):
            return UNKNOWN
        first, *rest = re.findall(r"\w+", string.text.removesuffix(" | None" + string.text[0]))
        found = self.value_of(self.look_up(first, string, Use("type")))
        for name in rest:
            found = self.value_of(self.member(found, name, Use("type")))
        return found

    def _applied(self, base: Value, given: tuple[Values, ...]) -> Values:
        """`base[given]`, which in Python may also be an element."""
        if not given or base.kind not in ("type", "library"):
            return (base,)
        if base.is_instance and self.rules.family == "python":
            return self._step("index", (base,), None)
        is_wrapper = base.kind == "library" and last_name(base) in self.rules.wrappers
        if is_wrapper and self.rules.is_dynamic:
            return union(given) if last_name(base) == "Union" else given[0]
        if base.given and base.given[0][0] == "":  # an alias, with the names of its parameters
            pairs = zip((each.name for each in base.given[0][1]), given, strict=False)
            return substituted((base._replace(given=base.given[1:]),), tuple(pairs))
        return (base._replace(arguments=base.arguments or given),)

    def value_of(self, meanings: Values) -> Values:
        def one(meaning: Value) -> Values:
            if meaning.binding:
                return substituted(self._declared_value(meaning.binding), meaning.given)
            holder = meaning.receiver
            if meaning.kind == "library" and holder and (holder.is_instance or holder.arguments):
                return self._from_library(holder, last_name(meaning), [])
            return UNKNOWN if meaning.kind == "unknown" else (meaning._replace(receiver=None),)

        return union(map(one, meanings))

    def _declared_value(self, binding: Binding) -> Values:
        return self.once(binding, lambda: self._value(binding))

    def _value(self, binding: Binding) -> Values:
        node = binding.node
        match binding.kind:
            case "type":
                is_variable = "parameter" in node.type
                return (Value("type", binding.name if is_variable else "", node),)
            case "alias":
                found = self.any_of(node.all(rules.ALIASED)[:1]) or UNKNOWN
                names = type_arguments(Value("type", spot=node, arguments=(UNKNOWN,) * 9))
                parameters = tuple(Value("type", name) for name, _ in names)
                given = (("", parameters),) if parameters else ()
                return tuple(
                    each._replace(given=(*given, *(pair for pair in each.given if pair[0])))
                    for each in found
                )
            case "function" if self.rules.is_dynamic and _PROPERTY.search(binding.heading):
                is_getter = not re.search(r"setter|deleter|set\s+\Z", binding.heading)
                return self._result(node) if is_getter else ()
            case "function":
                return (Value("function", spot=node),)
            case "module" if node.first("body") is None:
                modules = (each for each in (node, *node.ancestors()) if each.type == "mod_item")
                inline = [each.all("name")[0].text for each in modules]
                return self._module(self.project.rust_child(node.unit.path, inline[::-1]), "")
            case "module":
                return (Value("module", node.unit.path, node),)
            case "import":
                return self.value_of(self._chosen([binding], Use()))
        return self._variable(binding)

    def _variable(self, binding: Binding) -> Values:
        node, binder = binding.node, binding.binder
        if binder is None:
            return UNKNOWN
        types = [each for each in node.all(binder.type) if each.text not in _INFERRED]
        found: Values = UNKNOWN
        if types:
            found = instances(self.any_of(types))
            found = library(ARRAY, found) if binder.step == "list" else found
        elif value := node.first(binder.value):
            if node.type != "var_spec" or len(node.all("name")) < 2:  # else it is one of several
                found = self._step(binder.step, self.evaluate(value), node)
        elif binding.kind == "parameter":
            found = self._untyped_parameter(binding)
        elif node.type == "variable_declarator" and node.rules.is_dynamic:
            found = ()
        for step, child in binding.steps:
            found = self._step(step, found, child)
        is_untyped = node.type == "variable_declarator" and node.rules.is_dynamic and not types
        if is_untyped and not node.unit.data.startswith(b"const", node.above.start):
            leaves = node.unit.leaves(binding.name, binding.scope)
            firsts = (each for each in leaves if each.index == 0)
            assigned = (each.above for each in firsts if each.above.type == "assignment_expression")
            found = union([found, *map(self.evaluate, assigned)]) or UNKNOWN
        is_attribute = binding.scope.is_type and self.rules.family == "python"
        if is_attribute and any(each.binding for each in self.member(found, "__get__", Use())):
            return UNKNOWN  # a descriptor
        if self.rules.family == "python" and not types and _may_be_replaced(binding):
            found += DOUBT
        # A variable that starts as null is given its value somewhere else.
        return found or (DOUBT if node.type != "shorthand_property_identifier" else UNKNOWN)

    def destructured(self, pattern: Spot) -> Values:
        binder = pattern.rules.binders.get(pattern.above.type)
        source = binder and not binder.step and pattern.above.first(f"{binder.type} {binder.value}")
        return instances(self.evaluate(source)) if source else UNKNOWN

    def _untyped_parameter(self, binding: Binding) -> Values:
        """Python's `self`, or a parameter of a function that is passed to a typed one."""
        function = binding.scope
        listed = function.first(rules.PARAMETERS)
        own = (listed.named if listed else []) or [binding.leaf]
        position = next((at for at, each in enumerate(own) if each.holds(binding.leaf)), 0)
        if function.type == "function_definition" and function.scope.is_type and not position:
            is_static = function.all("../decorator=@staticmethod")
            owner = UNKNOWN if is_static else self.self_at(function)
            return owner if binding.name == "cls" else instances(owner)
        given = function.above if function.above.type == "argument" else function
        call = given.above.above
        callee = call.first("function name") if given.above.type.startswith("argument") else None
        if callee is None or given not in given.above.named:
            return UNKNOWN
        at, found = given.above.named.index(given), []
        for each in self._callees(call, callee):
            if each.kind == "library" and each.receiver:
                is_visit = last_name(each) in rules.VISITORS and not position and not at
                is_listed = is_visit and last_name(each.receiver) not in rules.MAPS
                found.append(self._part("each", each.receiver, 0) if is_listed else UNKNOWN)
                continue
            for taken in union(self._parameter(one, at) for one in self.value_of((each,))):
                found += [self._parameter(taken, position)] if taken.kind != "library" else []
        return union(found) or UNKNOWN

    def _parameter(self, function: Value, position: int) -> Values:
        if function.kind != "function" or function.spot is None or position > 9:
            return UNKNOWN
        types = function.spot.all(f"parameters/*:{position}/type")
        return substituted(instances(self.evaluate(types[0])), function.given) if types else UNKNOWN

    def self_at(self, spot: Spot) -> Values:
        for inner, each in itertools.pairwise([spot, *spot.ancestors()]):
            is_method = inner.type == "method_definition"
            if each.type == "object" and not is_method and inner is not each.last:
                continue
            if each.type == "lambda_literal":  # which may have a receiver of its own
                return self.self_at(each) + DOUBT
            if each.type == "impl_item":
                return self.any_of(each.all("type"))
            if each.is_type:
                return (Value("type", SELF, each),)
            if each.type in rules.FUNCTIONS and (owner := detached_owner(each)):
                return self.evaluate(owner)
            is_rebound = each.type in ("function_expression", "function_declaration")
            if is_rebound and each.rules.family == "javascript":
                return self.any_of(each.all(r"parameters/*:0=(?s)this\b.*/type")) or UNKNOWN
            if fixture := fixture_of(each):
                return self.value_of(self.look_up(fixture, each, Use("type")))
        return UNKNOWN

    def _super(self, spot: Spot) -> Values:
        owners = (each.spot for each in self.self_at(spot) if each.spot)
        bases = union(map(self.bases, owners))
        # With several, the first that has the member counts.
        return instances(bases[:1]) + (DOUBT if len(bases) > 1 else ()) or UNKNOWN

    def _call(self, call: Spot, callee: Spot) -> Values:
        arguments, word = shapes.arguments_of(call), re.split("[<:.]+", callee.text[-80:])
        if callee.text == "super":
            return self._super(call)
        if explicit := callee.first("arguments/*:0 name/arguments/*:0"):
            made = instances(self.evaluate(explicit))
            if word[0] in self.rules.casts:
                return made
            if {"make_unique", "make_shared"}.intersection(word[:2]):
                return library("std.unique_ptr", made)
        if word[-1] in self.rules.casts and arguments and word[:-1] in ([], ["t"], ["typing"]):
            return instances(self.evaluate(arguments[0]))
        found = []
        for meaning in self._callees(call, callee):
            if meaning.kind == "library":
                is_generic = call.first("type_arguments") is not None
                found.append(UNKNOWN if is_generic else self._library_call(meaning, arguments))
            else:
                found += map(self._called, self.value_of((meaning,)))
        return union(found) or UNKNOWN

    def _callees(self, call: Spot, callee: Spot) -> Values:
        leaf = callee.at(callee.end - 1)
        if shapes.call_of(leaf) is not call:
            return self.evaluate(callee)
        return shapes.overloads(self.meaning(leaf), len(shapes.arguments_of(call)))

    def _called(self, callee: Value) -> Values:
        if callee.kind == "function" and callee.spot:
            return substituted(self._result(callee.spot), callee.given)
        if callee.kind == "type" and not callee.is_instance:
            return instances((callee,))
        return DOUBT if callee.kind == "doubt" else UNKNOWN

    def _result(self, function: Spot) -> Values:
        def find() -> Values:
            body = function.first("body")
            declared = function.first(rules.RESULT)
            is_short = function.type in ("arrow_function", "lambda")
            if declared and declared.text not in _INFERRED:
                found = instances(self.evaluate(declared))
            elif is_short and body and "block" not in body.type:
                found = self.evaluate(body)
            elif function.rules.is_dynamic:
                found = self._returned(function)
            else:
                found = self.any_of(function.all("function_body/call_expression")) or UNKNOWN
            is_async = function.first("async function_modifiers/async") is not None
            is_wrapped = all(last_name(each) in rules.FUTURES for each in found)
            return library("Future", found) if is_async and not is_wrapped else found

        return self.once(("result", function), find)

    def _returned(self, function: Spot) -> Values:
        """What a function with no declared result returns."""
        keywords = function.unit.offsets("return", function)
        if len(keywords) > _MAX_RETURNS or function.unit.offsets("yield", function):
            return UNKNOWN
        leaves = function.unit.leaves("return", function)
        keys = (each for each in leaves if each.type == "return")
        own = (each.above for each in keys if each.enclosing(rules.FUNCTIONS) is function)
        return self.any_of(value for each in own for value in each.named[:1]) or UNKNOWN

    def _library_call(self, callee: Value, arguments: list[Spot]) -> Values:
        name, holder = last_name(callee), callee.receiver
        if holder and holder.is_instance:
            return self._from_library(holder, name, arguments)
        made = holder if holder and name in _MAKERS and self.rules.family == "rust" else callee
        kind = last_name(made)
        if self.rules.family == "rust" and kind in self.rules.wrappers | self.rules.containers:
            holds_it = len(arguments) == 1 and name != "with_capacity"
            return library(made.name, self.evaluate(arguments[0]) if holds_it else UNKNOWN)
        if holder and (last_name(holder), name) in (("Arc", "clone"), ("Rc", "clone")):
            return self.any_of(arguments)
        is_class = kind[:1].isupper() or (kind in self.rules.builtins and kind != "type")
        is_class = is_class and self.rules.family not in ("go", "csharp", "javascript")
        if is_class and not re.search("TypeVar|NewType|Mock", kind):
            made = made._replace(is_instance=True, receiver=None)
            # What is made from a value of the project's may stand for it.
            is_own = any(each.kind == "type" for one in arguments for each in self.evaluate(one))
            return (made,) + (DOUBT if is_own and not self.is_standard(made) else ())
        return self._from_library(callee, "", arguments)

    def _from_library(self, holder: Value, name: str, arguments: list[Spot]) -> Values:
        """What a member of one of the library's values gives."""
        kind, own = last_name(holder), self.rules
        if holder.arguments and holder.is_instance:
            is_known = kind in (ARRAY, *own.containers, *own.wrappers, *rules.MAPS)
            effect = own.effects.get(name, "") if is_known else ""
            inner = holder.arguments[-1 if kind in rules.MAPS else 0]
            if effect == "same":
                gives_pairs = kind in rules.MAPS and name.endswith(("iter", "iter_mut", "drain"))
                return UNKNOWN if gives_pairs else (holder,)
            if effect == "inner" and kind == "Guard":
                return (holder,) + (DOUBT if "Option" in map(last_name, inner) else ())
            if effect == "inner":
                return inner + (DOUBT if len(arguments) > 1 else ())  # with a default
            made = {"option": "Option", "guard": "Guard", "list": ARRAY}.get(effect)
            return library(made, inner) if made else UNKNOWN
        if holder.name.partition(".")[0] in own.plain:
            return library("literal")
        if not own.has_closed_library or holder.arguments:
            return UNKNOWN
        # Go's methods have no type parameters of their own.
        is_method = own.family == "go" and holder.is_instance
        given = () if is_method else self.any_of(arguments)
        if any(each.kind != "library" or each.arguments for each in given):
            return UNKNOWN
        is_class_given = any(each.type == "class_literal" for each in arguments)
        return UNKNOWN if is_class_given else library("result")

    def _step(self, step: str, values: Values, child: Spot | None) -> Values:
        """From a value to a part of it. `child` is the part of a pattern that takes it."""
        pattern = child.above if child else None
        if step in ("#", ".") and pattern and (written := pattern.first("type")):
            if written.text in ("Some", "Ok", "Ready", "Poll::Ready"):
                return self._step("unwrap", values, None)
            values = instances(self.evaluate(written))
        if step == "." and child:
            key = child.first("key name left") or child
            return self.value_of(self.member(values, key.text, Use("value")))
        position = 0
        if step == "#" and child and pattern:
            children = (each for each in pattern.children if each.field != "type")
            items = [each for each in children if each.type not in "()[],"]
            if any(re.match(r"\*|\.\.", each.text) for each in items) or child not in items:
                return UNKNOWN
            position = items.index(child)
        return union(self._part(step, each, position) for each in values) if step else values

    def _part(self, step: str, value: Value, position: int) -> Values:
        kind, family, given = last_name(value), self.rules.family, value.arguments
        if value.kind == "doubt":
            return DOUBT
        if step == "#":
            if kind == TUPLE or (kind in ("tuple", "Tuple") and len(given) > position):
                return given[position] if position < len(given) else UNKNOWN
            if kind in self.rules.wrappers and given:
                return union(self._part(step, each, position) for each in given[0])
            if value.spot and value.kind == "type" and family == "rust":
                fields = self.any_of(value.spot.all("body/type")[position:][:1])
                return substituted(instances(fields), type_arguments(value)) or UNKNOWN
            return (value,) if family == "go" and (not position or kind == "result") else UNKNOWN
        if step == "enter":
            entered = self.value_of(self.member((value,), "__enter__", Use()))
            return union(map(self._called, entered)) if value.is_instance else instances((value,))
        if step == "unwrap":
            is_holder = kind in (*rules.FUTURES, "Option", "Some", "Result", "Ok", "Poll", "Guard")
            return (value,) if kind == "Guard" else given[0] if is_holder and given else UNKNOWN
        if step not in ("index", "each", "range"):
            return UNKNOWN
        if value.kind == "type" and value.spot and family == "go":  # a named slice or map
            arrays = [each for each in self.bases(value.spot) if each.name == ARRAY]
            return self._part(step, arrays[0], 0) if arrays else UNKNOWN
        if value.kind == "type" and value.spot and family == "c":  # a pointer, or an array
            is_container = re.search(r"operator\s*[*[]|\bbegin\b", value.spot.text)
            return UNKNOWN if is_container or self.bases(value.spot) else (value,)
        if value.kind == "type" and family == "python" and step == "index":
            getters = self.value_of(self.member((value,), "__getitem__", Use()))
            return union(map(self._called, getters))
        if kind in self.rules.wrappers and given:
            return union(self._part(step, each, 0) for each in given[0])
        if kind in rules.MAPS and given:
            return given[-1] if step == "index" else given[0] if family == "python" else UNKNOWN
        if given and kind in (ARRAY, *self.rules.containers) and kind != "tuple":
            # In C++ it may be a pointer to the container that is followed, and in others a slice.
            is_doubtful = step == "index" and family in ("c", "python", "rust")
            inner = given[0] + (DOUBT if is_doubtful else ())
            return library(TUPLE, UNKNOWN, inner) if step == "range" else inner
        return UNKNOWN


def _may_be_replaced(binding: Binding) -> bool:
    """A subclass may set a class's attribute, and a function a global variable."""
    if binding.scope.is_type:
        return not binding.leaf.qualifier()[0]
    statement = rb"\b(?:global|nonlocal)\s.*\b%s\b" % re.escape(binding.name.encode())
    unit, scope = binding.leaf.unit, None if binding.is_top else binding.scope
    is_stated = unit.offsets("global", scope) or unit.offsets("nonlocal", scope)
    span = slice(scope.start, scope.end) if scope else slice(None)
    return bool(is_stated and re.search(statement, unit.data[span]))
