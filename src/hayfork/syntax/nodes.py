"""What the grammars' nodes mean. They name things alike, so one set of tables serves all."""

from typing import NamedTuple

from tree_sitter import Node

from hayfork.syntax.outline import MAX_NAME_CHARS


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TYPES_BY_KIND = {
    "function": """function_definition function_declaration function_item function_signature
        function_signature_item generator_function_declaration method singleton_method
        method_declaration method_definition method_signature abstract_method_signature
        method_elem constructor_declaration init_declaration protocol_function_declaration""",
    "class": "class class_definition class_declaration abstract_class_declaration class_specifier",
    "struct": "struct_item struct_specifier struct_declaration record_declaration",
    "union": "union_item union_specifier",
    "enum": "enum_item enum_specifier enum_declaration",
    "interface": "interface_declaration protocol_declaration annotation_type_declaration",
    "trait": "trait_item trait_declaration concept_definition",
    "type": """type_spec type_alias type_item type_definition type_alias_declaration
        typealias_declaration alias_declaration delegate_declaration""",
    "object": "object_declaration",
    "module": "module",
    "namespace": "namespace_definition namespace_declaration internal_module mod_item",
    "impl": "impl_item",
    "macro": "macro_definition preproc_function_def preproc_def",
    "variable": """variable_declarator const_spec var_spec const_item static_item assignment
        property_declaration assignment_expression pair field_definition public_field_definition""",
}
KINDS = {name: kind for kind, names in _TYPES_BY_KIND.items() for name in names.split()}
# Anything defined inside these is local.
LEAF_KINDS = frozenset({"function", "macro", "variable"})
CLOSURES = frozenset({"arrow_function", "function_expression", "lambda_literal", "func_literal"})
# These belong to the definition below them.
PREAMBLES = frozenset(
    """comment line_comment block_comment multiline_comment documentation_comment attribute_item
    decorator""".split()  # noqa: SIM905
)
# These count as part of the definition inside them.
WRAPPERS = frozenset(
    """decorated_definition export_statement template_declaration lexical_declaration
    variable_declaration expression_statement ambient_declaration""".split()  # noqa: SIM905
)
BODIES = frozenset(
    """block body_statement class_body interface_body enum_body enum_class_body protocol_body
    declaration_list field_declaration_list enum_declaration_list statement_block
    compound_statement function_body""".split()  # noqa: SIM905
)
CONTAINERS = (WRAPPERS | BODIES).union(
    """ERROR type_declaration const_declaration var_declaration var_spec_list interface_type
    declaration field_declaration enum_body_declarations companion_object singleton_class
    linkage_specification foreign_mod_item macro_invocation preproc_if preproc_ifdef preproc_else
    preproc_elif if_statement else_clause try_statement assignment_expression object""".split()  # noqa: SIM905
)

NEEDS_BODY = frozenset(
    {"class_specifier", "struct_specifier", "union_specifier", "enum_specifier", "mod_item"}
)
# In JavaScript these define something only when they are given a function.
_NEEDS_FUNCTION = frozenset({"assignment_expression", "pair"})
_NAME_FIELDS = ("name", "declarator", "left", "key", "property")
_INNER_FIELDS = ("name", "declarator", "property", "bound_identifier", "type")
_PASSES_NAME = frozenset(
    """reference_declarator parenthesized_declarator variable_declaration pointer_type user_type
    parameter_list property_element variable_name""".split()  # noqa: SIM905
)
_DECLARATION_KINDS = {"struct": "struct", "enum": "enum", "extension": "impl"}


class Described(NamedTuple):
    kind: str
    name: str
    owner: str  # the type that a definition outside any type names as its own
    name_line: int


def describe(node: Node, in_function: bool) -> Described | None:
    """What a node of one of the `KINDS` defines, if anything."""
    node_type = node.type
    kind = KINDS[node_type]
    if node_type in NEEDS_BODY and node.child_by_field_name("body") is None:
        return None
    if kind == "variable":
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        if value is not None and value.type in CLOSURES:
            kind = "function"
        elif in_function or node_type in _NEEDS_FUNCTION or is_import(value):
            return None
    elif node_type == "class_declaration":  # Swift's word for every type
        kind = _DECLARATION_KINDS.get(text_of(node.child_by_field_name("declaration_kind")), kind)

    name, owner = _find_name(node)
    if name is None or not 0 < name.end_byte - name.start_byte <= MAX_NAME_CHARS:
        return None
    if receiver := node.child_by_field_name("receiver"):
        owner = innermost(receiver, ("type",))[0]
    return Described(kind, " ".join(text_of(name).split()), text_of(owner), name.start_point[0])


def _find_name(node: Node) -> tuple[Node | None, Node | None]:
    holders = name_holders(node)
    return innermost(holders[0]) if holders else (None, None)


def name_holders(node: Node) -> list[Node]:
    """The children that hold the names which a node defines."""
    for field in ("type",) if node.type == "impl_item" else _NAME_FIELDS:
        if children := node.children_by_field_name(field):
            return children
    return [child for child in node.named_children if child.type in _PASSES_NAME]


def innermost(
    node: Node, fields: tuple[str, ...] = _INNER_FIELDS
) -> tuple[Node | None, Node | None]:
    """Strip pointers, parameters and qualifiers from a name. Also gives the last qualifier."""
    owner = None
    while node.named_child_count and node.type not in ("destructor_name", "setter"):
        owner = node.child_by_field_name("scope") or owner
        inner = next(filter(None, map(node.child_by_field_name, fields)), None)
        if inner is None and node.type not in _PASSES_NAME:
            return None, None
        node = inner or node.named_children[0]
    return node, owner


def is_import(value: Node | None) -> bool:
    return value is not None and text_of(value.child_by_field_name("function")) == "require"


def text_of(node: Node | None) -> str:
    return (node.text or b"")[:MAX_NAME_CHARS].decode(errors="replace") if node else ""
