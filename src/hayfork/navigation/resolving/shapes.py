"""What the nodes around a name or a declaration show, with no other file."""

import itertools
import re

from hayfork.navigation.resolving import rules
from hayfork.navigation.resolving.units import Binding, Spot
from hayfork.navigation.resolving.values import Use, Values
from hayfork.syntax.nodes import words

_CALLS = words("call call_expression invocation_expression method_invocation")
# These stand for their last name.
_AROUND_CALLEE = words(
    """attribute member_expression selector_expression field_expression member_access_expression
    member_binding_expression scoped_identifier qualified_identifier navigation_expression"""
)
_WITH_TYPES = words("generic_function generic_name template_function template_method")
_TYPE_PLACES = words(
    """user_type base_list type_argument_list qualified_name nested_type_identifier
    scoped_type_identifier"""
)
# In Go's `f[i](x)` and C's `(f)(x)` or `T<f>`, the parser takes any name for a type.
_TYPE_OR_VALUE = words(
    """type_conversion_expression type_instantiation_expression cast_expression sizeof_expression
    template_argument_list"""
)
_KEYED = words(
    """pair pair_pattern keyword_argument field_initializer field_pattern element_value_pair
    shorthand_field_initializer"""
)
_ANY_COUNT = re.compile(r"\.\.\.|=|\bparams\b|\bvararg\b|\bthis\b")


def call_of(leaf: Spot) -> Spot | None:
    """The call of which a name is the callee."""
    spot = leaf
    while (spot.above.type in _AROUND_CALLEE and spot.above.end == spot.end) or (
        spot.above.type in _WITH_TYPES and spot.index == 0
    ):
        spot = spot.above
    is_callee = spot.field == "name" if spot.above.type == "method_invocation" else spot.index == 0
    return spot.above if is_callee and spot.above.type in _CALLS else None


def arguments_of(call: Spot) -> list[Spot]:
    holder = call.first(rules.ARGUMENTS)
    return holder.named if holder else []


def use_of(leaf: Spot) -> Use:
    if call := call_of(leaf):
        given = arguments_of(call)
        # Go's `f(g())` may pass several values, and Kotlin's last argument may follow the call.
        is_open = leaf.unit.source.language == "kotlin" or (
            leaf.rules.family == "go" and len(given) == 1 and given[0].type in _CALLS
        )
        return Use("call", None if is_open or call.node.has_error else len(given))
    if leaf.above.type.endswith("_specifier") and leaf.rules.family == "c":
        return Use("tag")
    if leaf.above.type == "method_reference" and leaf.index:
        return Use("call")
    holder = leaf.above if leaf.above.type == "generic_name" else leaf
    if leaf.type == "type_identifier" or holder.field in ("type", "returns"):
        return Use("any" if _may_be_value(leaf) else "type")
    if leaf.above.type in _TYPE_PLACES or leaf.unit.data.startswith(b"::", leaf.end):
        is_bound = leaf.rules.family == "jvm" and leaf.above.type not in _TYPE_PLACES
        return Use("any" if is_bound else "path")  # as `value::method`
    return Use("any" if leaf.above.type == "scoped_identifier" else "value")


def _may_be_value(name: Spot) -> bool:
    """Of one that parses as a type, as in C++'s `Lock held(name);`."""
    around = itertools.islice(name.ancestors(), 5) if name.rules.family in ("go", "c") else ()
    return any(each.type in _TYPE_OR_VALUE or _is_unnamed_in_c(each) for each in around)


def _is_unnamed_in_c(parameter: Spot) -> bool:
    if parameter.rules.family != "c" or parameter.type != "parameter_declaration":
        return False
    declarator = parameter.first("declarator")
    return declarator is None or "abstract" in declarator.type


def fits(binding: Binding, use: Use) -> bool:
    """Whether a name that is used this way can mean the declaration."""
    kind, own = binding.kind, binding.leaf.rules
    if kind == "import" or use.role == "any" or own.family == "python":
        return True
    if use.role in ("type", "path", "tag"):
        is_named = kind == "module" and (use.role == "path" or own.family != "rust")
        return kind == "type" or is_named or (kind == "alias" and use.role != "tag")
    if own.family == "javascript":
        return kind != "alias" and not binding.node.type.startswith(("interface", "type_"))
    if own.separates_methods and kind in ("function", "value", "parameter"):
        is_strict = own.family == "jvm" or binding.node.type == "field_declaration"
        is_strict = is_strict or (binding.scope.is_type and kind == "function")
        if is_strict and (kind == "function") != (use.role == "call"):
            return False
    return kind != "module"


def takes(function: Spot, count: int | None, *, is_method_call: bool = True) -> bool:
    """Whether it can be called with that many arguments."""
    holder = function.first(rules.PARAMETERS)
    if count is None or holder is None or function.rules.is_dynamic or holder.node.has_error:
        return True
    # In C a default may stand in another declaration, and `()` says nothing.
    is_open = function.rules.family == "c" and (not function.scope.is_type or "void" in holder.text)
    if is_open or _ANY_COUNT.search(holder.text):
        return True
    return count == parameter_count(function) - (is_method_call and has_self(function))


def overloads(meanings: Values, count: int) -> Values:
    """Of TypeScript's signatures for one function, those that a call may choose."""

    def is_chosen(node: Spot) -> bool:
        if not node.type.endswith("_signature"):
            return False
        least = len(node.all("parameters/required_parameter=(?s)[^.=](?:[^=]|=>)*"))
        return least <= count and (count <= parameter_count(node) or "..." in node.text)

    fitting = tuple(each for each in meanings if each.binding and is_chosen(each.binding.node))
    if len({each.receiver for each in meanings}) > 1 or not fitting:
        return meanings
    unknown = tuple(each for each in meanings if not each.binding)
    return (fitting if count else fitting[:1]) + unknown


def parameter_count(function: Spot) -> int:
    holder = function.first(rules.PARAMETERS)
    parameters = [each for each in holder.named if each.type != "attribute_item"] if holder else []
    return sum(max(len(each.all("name")), 1) for each in parameters)


def has_self(function: Spot) -> bool:
    """Rust's."""
    return function.first("parameters/self_parameter parameters/parameter/self") is not None


def literal_keyed_by(leaf: Spot) -> Spot | None:
    """The literal or pattern in which a name is a field's key, and is not looked up."""
    parent = leaf.above
    if parent.type == "literal_element" and parent.field == "key":
        return parent.above.above.above
    if leaf.type.startswith("shorthand_property"):
        return parent
    is_first = leaf is parent.named[0] if parent.type in _KEYED else False
    if is_first or parent.type == "field_designator" or leaf.type == "shorthand_field_identifier":
        return parent.above.above if parent.type.endswith("field_initializer") else parent.above
    is_set = parent.type == "assignment_expression" and leaf.index == 0
    if is_set and parent.above.type == "initializer_expression":
        return parent.above.above
    is_named = parent.type in ("argument", "value_argument") and len(parent.named) > 1
    return parent if is_named and leaf.index == 0 else None


def indexed_by(leaf: Spot) -> Spot | None:
    """What has the member that a string names, as `a` in JavaScript's `a["name"]`."""
    key = leaf.above.above if leaf.above.above.type == "literal_type" else leaf.above
    is_key = leaf.type == "string_fragment" and key.index > 0
    is_index = is_key and key.above.type in ("subscript_expression", "lookup_type")
    return key.above.children[0] if is_index else None


def is_private_in_c(binding: Binding) -> bool:
    is_source = binding.leaf.unit.path.endswith((".c", ".cc", ".cpp", ".cxx"))
    node = binding.node.above if binding.node.type == "init_declarator" else binding.node
    return is_source and (
        binding.kind in ("type", "alias") or bool(node.all("storage_class_specifier=static"))
    )
