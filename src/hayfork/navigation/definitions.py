"""What a node of a parse tree defines, by the rules in `hayfork.syntax`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tree_sitter import Node

from hayfork.navigation.records import Role
from hayfork.syntax import definitions as tables
from hayfork.syntax import nodes
from hayfork.syntax.definitions import Dialect, Rule
from hayfork.syntax.outline import MAX_NAME_CHARS, TYPE_KINDS

FUNCTION_KINDS = frozenset({"function", "method", "constructor"})
_HOLD_MEMBERS = (TYPE_KINDS | {"impl"}) - {"module"}
_SEPARATOR = re.compile(r"::|[.\\]")
_ARGUMENTS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)")


@dataclass(frozen=True, slots=True)
class Definition:
    """Offsets are in the text that was parsed, and ends are exclusive."""

    kind: str
    name: str
    owners: tuple[str, ...]
    role: Role
    name_start: int
    name_end: int
    start: int
    signature_end: int  # 0 for the end of the name's line
    end: int
    is_assignment: bool = False  # such as `x = 1`, which may be a reassignment

    def moved(self, by: int) -> "Definition":
        return replace(
            self, name_start=self.name_start + by, name_end=self.name_end + by,
            start=self.start + by, end=self.end + by,
            signature_end=self.signature_end and self.signature_end + by,
        )  # fmt: skip


@dataclass(frozen=True, slots=True)
class Scope:
    """The scope that a node is in."""

    owners: tuple[str, ...] = ()
    type: tuple[str, ...] = ()  # the owners up to the nearest type
    function: tuple[str, ...] = ()  # the owners up to the nearest function that has a name
    is_local: bool = False
    holds_members: bool = False

    def inside(self, node_type: str, defined: Sequence[Definition], dialect: Dialect) -> "Scope":
        """The scope of a node's children."""
        if len(defined) == 1 and node_type != "enum_body":
            kind, path = defined[0].kind, (*defined[0].owners, defined[0].name)
            if kind in FUNCTION_KINDS:
                return Scope(path, self.type or defined[0].owners, path, is_local=True)
            if kind in _HOLD_MEMBERS or kind == "module":
                is_mixin = node_type == "module"  # Ruby's, whose functions are methods
                return Scope(path, path, self.function, False, kind != "module" or is_mixin)
            if kind != "alias":
                return replace(self, owners=path, holds_members=False)
        if node_type in tables.MEMBER_LISTS and not self.holds_members:
            return replace(self, is_local=False, holds_members=True)
        if node_type in dialect.blocks and not self.is_local:
            return replace(self, is_local=True, holds_members=False)
        return self


def defined_by(node: Node, scope: Scope, dialect: Dialect, text: bytes) -> list[Definition]:
    """`text` is what the node was parsed from."""
    if (rule := dialect.rules.get(node.type)) is None:
        is_call = dialect.defining_calls and node.type in ("call", "function_call_expression")
        return list(_defined_by_call(node, scope, dialect, text)) if is_call else []
    if rule.needs and not _follow(node, rule.needs):
        return []
    if rule.inside and not _is_inside(node, rule.inside):
        return []
    holders = _follow(node, rule.name) if rule.name else nodes.name_holders(node)
    if rule.name == "identifier":  # any later one is a value
        del holders[1:]
    names = (name for holder in holders for name in _names_in(holder))
    found = (_definition(node, name, rule, scope, text) for name in names)
    return list(filter(None, found))


def split_name(text: str) -> list[str]:
    """Split a qualified name. `a::b<T>::c` and `a.b.c` both give a, b and c."""
    count = 1
    while count:
        text, count = _ARGUMENTS.subn("", text)
    return [part.strip("&* \t\r\n") for part in _SEPARATOR.split(text)]


class _Site(NamedTuple):
    """A name that a node may define."""

    node: Node
    name: Node
    word: str
    qualifiers: list[str]  # as `a` and `b` in `a.b.name`
    scope: Scope

    @property
    def named_owners(self) -> tuple[str, ...]:
        return tuple(each for each in self.qualifiers if each not in tables.NOT_OWNERS)

    @property
    def is_own_field(self) -> bool:
        return not tables.SELF.isdisjoint(self.qualifiers[:1]) or self.word.startswith("@")

    @property
    def value(self) -> Node | None:
        return self.node.child_by_field_name("value") or self.node.child_by_field_name("right")


class _Meaning(NamedTuple):
    kind: str
    role: Role
    owners: tuple[str, ...]


def _definition(node: Node, name: Node, rule: Rule, scope: Scope, text: bytes) -> Definition | None:
    if not 0 < name.end_byte - name.start_byte <= MAX_NAME_CHARS:
        return None
    word, qualifiers = _text(name, text), _qualifiers(node, name, rule, text)
    if name.type == "operator_cast":
        word = word.partition("(")[0].rstrip()
    elif name.type == "word" or name.type in tables.WHOLE_NAMES:
        *qualifiers, word = split_name(word)
    site = _Site(node, name, word, qualifiers, scope)
    meaning = _meaning(site, rule, text)
    is_function = meaning is not None and meaning.kind == "function"
    body = _body((site.value if is_function else None) or node)
    if meaning and is_function:
        meaning = _as_function(site, meaning, has_body=body is not None)
    if meaning is None:
        return None
    kind, role, owners = meaning
    whole = name if node.type == "enum_body" else _with_heading(node)
    if is_function and b"overload" in text[whole.start_byte : node.start_byte]:
        role = "declaration"
    signature_end = body.start_byte if body else whole.end_byte if is_function else 0
    return Definition(
        kind, word, owners, role, name.start_byte, name.end_byte, whole.start_byte,
        signature_end if signature_end >= name.end_byte else 0, whole.end_byte,
        is_assignment=node.type in tables.ASSIGNMENTS and not is_function,
    )  # fmt: skip


def _meaning(site: _Site, rule: Rule, text: bytes) -> _Meaning | None:
    """What the rule says, corrected by the node's children and by where it stands."""
    node, scope, value = site.node, site.scope, site.value
    kind, owners = rule.kind, (*scope.owners, *site.named_owners)
    usual = _Meaning(kind, "declaration" if rule.is_declaration else "definition", owners)
    if kind in ("variable", "field") and value is not None and value.type in tables.FUNCTION_VALUES:
        return _Meaning("function", usual.role, (site.is_own_field and scope.type) or owners)
    if kind == "variable" and _declares_function(site.name):
        # Inside a function, `Lock lock(mutex);` looks like a function declaration but is not one.
        return None if scope.is_local else usual._replace(kind="function")
    if kind == "variable":
        return _as_variable(site, usual)
    if kind in ("field", "property") and node.type.endswith("parameter"):
        return usual._replace(owners=scope.type)
    if node.type == "property_signature" and scope.is_local:  # of a type that has no name
        return usual._replace(role="mention")
    if node.type in nodes.NEEDS_BODY and node.child_by_field_name("body") is None:
        return usual._replace(role="declaration") if _stands_alone(node, text) else None
    if node.type in tables.MANY_KINDS:
        exact = (tables.KINDS_BY_CHILD.get(child.type) for child in node.children)
        return usual._replace(kind=next(filter(None, exact), kind))
    return usual


def _as_variable(site: _Site, usual: _Meaning) -> _Meaning | None:
    node, name, scope = site.node, site.name, site.scope
    _, role, owners = usual
    if site.is_own_field:
        is_first = not tables.CONSTRUCTORS.isdisjoint(scope.function[-1:]) and not site.named_owners
        return _Meaning("field", role if is_first else "mention", scope.type or scope.function)
    if scope.is_local and (scope.function or node.type in tables.ASSIGNMENTS):
        if not _sets_shell_global(node):
            return None
        role, owners = "mention", ()
    elif _is_required(site.value):
        return None
    elif scope.is_local or node.type == "pair" or _only_assigns(node, site.qualifiers):
        role = "mention"
    elif _has_child(node, b"extern") and name.parent and name.parent.type != "init_declarator":
        role = "declaration"
    kind = "constant" if site.word.isupper() else "field" if scope.holds_members else "variable"
    return _Meaning(kind, role, owners)


def _as_function(site: _Site, usual: _Meaning, *, has_body: bool) -> _Meaning | None:
    node, scope, owners = site.node, site.scope, usual.owners
    if node.type == "function_definition" and _is_macro_call(site):
        return None
    role = usual.role if has_body or not _needs_body(node) else "declaration"
    # In a shell, `log::info` is only a name.
    has_owner = site.is_own_field or (bool(site.named_owners) and site.name.type != "word")
    if not (has_owner or scope.holds_members or node.type == "method_declaration"):
        return _Meaning("function", role, owners)
    is_constructor = site.word in tables.CONSTRUCTORS or (site.word,) == owners[-1:]
    return _Meaning("constructor" if is_constructor else "method", role, owners)


def _defined_by_call(
    node: Node, scope: Scope, dialect: Dialect, text: bytes
) -> Iterator[Definition]:
    function = node.child_by_field_name("method") or node.child_by_field_name("function")
    arguments = node.child_by_field_name("arguments")
    if function and arguments and (entry := dialect.defining_calls.get(_text(function, text))):
        kind, count = entry
        kind = "method" if kind == "function" else kind
        for name in arguments.named_children[:count]:
            if found := re.fullmatch(r""":(\w+[?!=]?)|["'](\w+[?!=]?)["']""", _text(name, text)):
                yield Definition(
                    kind, found[1] or found[2], scope.owners, "definition",
                    name.start_byte + 1, name.end_byte, node.start_byte, 0, node.end_byte,
                )  # fmt: skip


def _follow(node: Node, path: str) -> list[Node]:
    found = [node]
    for step in path.split("/"):
        choices = step.split("|")
        found = [
            child
            for each in found
            for child in each.children_by_field_name(step)
            or [child for child in each.children if child.type in choices]
        ]
    return found


def _names_in(holder: Node) -> Iterator[Node]:
    kind = holder.type
    if kind in tables.NAME_LISTS:
        for child in holder.named_children:
            yield from _names_in(child)
    elif kind in tables.WHOLE_NAMES or kind == "setter":
        yield holder
    elif kind in tables.NAME_WRAPPERS and holder.named_child_count:
        yield from _names_in(holder.named_children[0])
    elif kind in ("attribute", "pair_pattern", "string"):
        for inner in _follow(
            holder, {"string": "string_fragment", "pair_pattern": "value"}.get(kind, kind)
        ):
            yield from _names_in(inner)
    elif kind == "qualified_identifier" and (inner_name := holder.child_by_field_name("name")):
        yield from _names_in(inner_name)
    elif kind not in ("comment", ",") and (name := nodes.innermost(holder)[0]):
        yield name


def _qualifiers(node: Node, name: Node, rule: Rule, text: bytes) -> list[str]:
    if rule.owner:
        before = [each for each in _follow(node, rule.owner) if each.end_byte <= name.start_byte]
        return split_name(_text(before[0], text)) if before else []
    whole = name
    while (parent := whole.parent) and parent.type in tables.QUALIFIED_NAMES:
        whole = parent
    lead = text[whole.start_byte : name.start_byte][-4 * MAX_NAME_CHARS :]
    return split_name(lead.decode(errors="replace"))[:-1] if lead else []


def _with_heading(node: Node) -> Node:
    while (parent := node.parent) and parent.type in tables.HEADINGS:
        # One of a group, as in Go's `const ( ... )`, or a type in the middle of a member.
        if _child(parent, "(") or (node.type in nodes.NEEDS_BODY and _follow(parent, "declarator")):
            break
        node = parent
    return node


def _body(node: Node) -> Node | None:
    children = (child for child in node.named_children if child.type in tables.BODY_STARTS)
    return next(children, None) or node.child_by_field_name("body")


def _needs_body(node: Node) -> bool:
    return not any(each.type in tables.NEEDS_NO_BODY for each in (node, *node.named_children))


def _declares_function(name: Node) -> bool:
    """Whether C's `f(...)` comes straight after it, unlike in `(*f)(...)`."""
    while (parent := name.parent) and (
        parent.type in tables.QUALIFIED_NAMES or parent.type == "parenthesized_declarator"
    ):
        name = parent
    return name.type == "operator_cast" or bool(parent and parent.type == "function_declarator")


def _is_macro_call(site: _Site) -> bool:
    """In C, `for_each(item, list) { ... }` parses as a function."""
    if site.node.child_by_field_name("declarator") is None:
        return False
    has_type = site.node.child_by_field_name("type") is not None
    return site.scope.is_local or (
        site.word.isupper() and not (has_type or site.qualifiers or site.scope.holds_members)
    )


def _sets_shell_global(node: Node) -> bool:
    """In a shell function, an assignment without `local` sets a global."""
    is_declared = node.parent is not None and node.parent.type == "declaration_command"
    return node.type == "variable_assignment" and not is_declared


def _only_assigns(node: Node, qualifiers: Sequence[str]) -> bool:
    """True for `a.b = 1`, which defines nothing unless it sets an export or a prototype's
    member."""
    if qualifiers:
        return qualifiers[-1] not in ("exports", "prototype")
    return node.type == "assignment_expression"


def _is_required(value: Node | None) -> bool:
    while value is not None and value.type == "member_expression":
        value = value.child_by_field_name("object")
    return nodes.is_import(value)


def _stands_alone(node: Node, text: bytes) -> bool:
    """Whether it is the whole of `struct name;` or `mod name;`."""
    return b";" in (
        text[node.end_byte - 1 : node.end_byte],
        text[node.end_byte : node.end_byte + 1],
    )


def _is_inside(node: Node, node_type: str) -> bool:
    return bool(node.parent and node.parent.parent and node.parent.parent.type == node_type)


def _has_child(node: Node, word: bytes) -> bool:
    return any(child.text == word for child in node.children[:2])


def _child(node: Node, node_type: str) -> Node | None:
    return next((child for child in node.children if child.type == node_type), None)


def _text(node: Node, text: bytes) -> str:
    return text[node.start_byte : node.end_byte][: 4 * MAX_NAME_CHARS].decode(errors="replace")
