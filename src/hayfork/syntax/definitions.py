"""What a node of a parse tree defines, by its dialect's rules."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from tree_sitter import Node

from hayfork.syntax import nodes
from hayfork.syntax.dialects import Dialect, Rule
from hayfork.syntax.nodes import FUNCTION_KINDS, TYPE_KINDS, Role

MAX_NAME_CHARS = 200
_HOLD_MEMBERS = (TYPE_KINDS | {"impl"}) - {"module"}
_AROUND_NAMES = nodes.QUALIFIED_NAMES | {"parenthesized_declarator"}
_SEPARATOR = re.compile(r"::|[.:\\]")
_ARGUMENTS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)")
_REQUIRED = re.compile(rb"""(?:require|@import) ?[("']""")
_QUOTED = re.compile(rb"""r?["'`:]*(.*?)["'`:]*\s*""", re.DOTALL)
_MAX_QUALIFIERS, _MAX_CHILDREN = 20, 200


class Definition(NamedTuple):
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
    is_guess: bool = False

    @property
    def qualified_name(self) -> str:
        return ".".join([*self.owners, self.name])

    def moved(self, by: int) -> "Definition":
        return self._replace(
            name_start=self.name_start + by, name_end=self.name_end + by,
            start=self.start + by, end=self.end + by,
            signature_end=self.signature_end and self.signature_end + by,
        )  # fmt: skip


class LexicalScope(NamedTuple):
    """The scope that a node is in."""

    owners: tuple[str, ...] = ()
    type: tuple[str, ...] = ()  # the owners up to the nearest type
    function: tuple[str, ...] = ()  # the owners up to the nearest function that has a name
    is_local: bool = False
    holds_members: bool = False

    def inside(
        self, node_type: str, defined: Sequence[Definition], dialect: Dialect
    ) -> "LexicalScope":
        """The scope of a node's children."""
        if len(defined) == 1 and node_type != "enum_body":
            kind, path = defined[0].kind, (*defined[0].owners, defined[0].name)
            if kind in FUNCTION_KINDS:
                return LexicalScope(path, self.type or defined[0].owners, path, is_local=True)
            if kind == "test":
                return LexicalScope(self.owners, self.type, path, is_local=True)
            if kind in _HOLD_MEMBERS or kind == "module":
                is_mixin = node_type == "module"  # Ruby's, whose functions are methods
                return LexicalScope(path, path, self.function, False, kind != "module" or is_mixin)
            if kind != "alias" and not (self.is_local and defined[0].role == "mention"):
                return self._replace(owners=path, holds_members=False)
        if node_type in nodes.MEMBER_LISTS and not self.holds_members:
            return self._replace(is_local=False, holds_members=True)
        if not self.is_local and node_type in _blocks(dialect.blocks):
            return self._replace(is_local=True, holds_members=False)
        return self


@functools.cache
def _blocks(own: str) -> frozenset[str]:
    return nodes.CLOSURES | nodes.words(own)


class Context(NamedTuple):
    """Where a node stands. `Node.parent` would search the tree from its root."""

    parents: Sequence[Node]  # the nearest few, from the nearest
    scope: LexicalScope
    dialect: Dialect
    text: bytes


def defined_by(node: Node, context: Context) -> list[Definition]:
    text, grandparent = context.text, context.parents[:2][-1]
    for rule in context.dialect.rules_by_type[node.type]:
        if rule.needs and not all(follow(node, path, text) for path in rule.needs.split(" & ")):
            continue
        if rule.inside and not re.match(rule.inside, _text(grandparent, text)):
            continue
        if holders := follow(node, rule.name, text) if rule.name else _name_holders(node):
            values = follow(node, rule.value, text) if rule.kind in ("variable", "field") else []
            sites = (
                _site(node, name, qualified, value, rule, context)
                for holder, value in zip(holders, chain(values, repeat(None)), strict=False)
                for name, qualified in _names_in(holder)
            )
            return [found for site in sites if site and (found := _definition(site, rule))]
    return []


def is_required(value: Node | None, text: bytes) -> bool:
    """Whether it imports a module."""
    return value is not None and _REQUIRED.match(text, value.start_byte) is not None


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
    span: tuple[int, int]  # of the word
    word: str
    qualifiers: list[str]  # as `a` and `b` in `a.b.name`
    declarator: Node | None  # what holds the name with its qualifiers
    value: Node | None
    context: Context

    @property
    def named_owners(self) -> tuple[str, ...]:
        return tuple(each for each in self.qualifiers if each not in nodes.NOT_OWNERS)

    @property
    def is_own_field(self) -> bool:
        return not nodes.SELF.isdisjoint(self.qualifiers[:1]) or self.word.startswith("@")


class _Meaning(NamedTuple):
    kind: str
    role: Role
    owners: tuple[str, ...]


def _site(
    node: Node, name: Node, above: list[Node], value: Node | None, rule: Rule, context: Context
) -> _Site | None:
    """`above` are the nodes that lead to the name, from the outermost."""
    text, start, end = context.text, name.start_byte, name.end_byte
    whole = name
    while above and above[-1].type in _AROUND_NAMES:
        whole = above.pop()
    is_quoted = name.type in nodes.QUOTED_NAMES or text.startswith((b'"', b"`"), start)
    if is_quoted and (inner := _QUOTED.fullmatch(text, start, end)):
        start, end = inner.span(1)
    elif name.type in nodes.DOTTED_NAMES:
        start = max(start, *(text.rfind(mark, start, end) + 1 for mark in (b".", b":", b"\\")))
    if not end > start or (end - start > MAX_NAME_CHARS and rule.kind != "test"):
        return None
    word = " ".join(text[start:end].decode(errors="replace").split())[:MAX_NAME_CHARS]
    lead_end = name.start_byte if is_quoted else start
    lead = text[max(whole.start_byte, lead_end - MAX_NAME_CHARS) : lead_end]
    lead = lead.translate(None, b'"`')
    qualifiers = split_name(lead.decode(errors="replace"))[:-1] if lead else []
    if name.type == "operator_cast":
        word = word.partition("(")[0].rstrip()
    elif (
        rule.labels and (labels := follow(node, rule.labels, text)) and b":" in text[end : end + 2]
    ):
        word = "".join(f"{_text(each, text)}:" for each in labels)
    if rule.owner.startswith("="):
        qualifiers = [rule.owner[1:]]
    elif rule.owner:
        before = [each for each in follow(node, rule.owner, text) if each.end_byte <= start]
        qualifiers = split_name(_text(before[0], text).strip('"')) if before else []
    declarator = above[-1] if above else None
    return _Site(node, name, (start, end), word, qualifiers, declarator, value, context)


def _definition(site: _Site, rule: Rule) -> Definition | None:
    node, context = site.node, site.context
    function = _function_in(site.value, context)
    if (meaning := _meaning(site, rule, is_function=function is not None)) is None:
        return None
    is_function = meaning.kind in FUNCTION_KINDS
    is_listed = node.type in ("enum_body", "error_set_declaration")
    whole = site.name if is_listed else _with_heading(node, context)
    body, end = _body(function or node), whole.end_byte
    if is_function and context.dialect.detached_body:
        after = whole.next_named_sibling
        if after and after.type == context.dialect.detached_body:
            body, end = after, after.end_byte
    if meaning.kind == "function":
        is_complete = body is not None or function is not None
        if (meaning := _as_function(site, meaning, is_complete=is_complete)) is None:
            return None
    kind, role, owners = meaning
    if is_function and context.text.find(b"overload", whole.start_byte, node.start_byte) >= 0:
        role = "declaration"
    signature_end = body.start_byte if body else end if is_function else 0
    signature_end = site.name.end_byte if kind == "test" else signature_end
    return Definition(
        kind, site.word, owners, role, *site.span, whole.start_byte,
        signature_end if signature_end >= site.span[1] else 0, end,
        is_assignment=node.type in nodes.ASSIGNMENTS and not is_function,
    )  # fmt: skip


def _meaning(site: _Site, rule: Rule, *, is_function: bool) -> _Meaning | None:
    """What the rule says, corrected by the node's children and by where it stands."""
    node, scope, kind = site.node, site.context.scope, rule.kind
    qualifiers = tuple(site.qualifiers) if rule.owner.startswith("=") else site.named_owners
    usual = _Meaning(kind, rule.role, (*scope.owners, *qualifiers))
    if is_function:
        owners = (site.is_own_field and scope.type) or usual.owners
        return _Meaning("function", "definition", owners)
    if kind == "variable" and _declares_function(site):
        # Inside a function, `Lock lock(mutex);` looks like a function declaration but is not one.
        return None if scope.is_local else usual._replace(kind="function")
    if kind == "variable":
        return _as_variable(site, usual)
    if kind in ("field", "property") and node.type.endswith("parameter"):
        return usual._replace(owners=scope.type)
    if node.type == "property_signature" and scope.is_local:  # of a type that has no name
        return usual._replace(role="mention")
    if node.type in nodes.NEEDS_BODY and node.child_by_field_name("body") is None:
        stands_alone = b";" in site.context.text[node.end_byte - 1 : node.end_byte + 1]
        return usual._replace(role="declaration") if stands_alone else None
    if node.type in nodes.MANY_KINDS:
        exact = (nodes.KINDS_BY_CHILD.get(child.type) for child in node.children)
        return usual._replace(kind=next(filter(None, exact), kind))
    return usual


def _as_variable(site: _Site, usual: _Meaning) -> _Meaning | None:
    node, (parents, scope, dialect, text) = site.node, site.context
    _, role, owners = usual
    if site.is_own_field:
        is_built = any(each in dialect.constructors for each in scope.function[-1:])
        role = role if is_built and not site.named_owners else "mention"
        return _Meaning("field", role, scope.type or scope.function)
    if scope.is_local and (scope.function or node.type in nodes.ASSIGNMENTS):
        # In a shell function, an assignment without `local` sets a global.
        if node.type == "variable_assignment" and parents[0].type != "declaration_command":
            owners = ()
        elif not _may_be_function(site.value, site.context):
            return None
        role = "mention"
    elif is_required(site.value, text):
        return None
    elif scope.is_local or node.type == "pair" or _only_assigns(site):
        role = "mention"
    elif b"extern" in text[node.start_byte : node.start_byte + 40].split()[:2]:
        is_set = text[site.span[1] : site.span[1] + 40].lstrip(b" []").startswith(b"=")
        role = role if is_set else "declaration"
    kind = "constant" if site.word.isupper() else "field" if scope.holds_members else "variable"
    return _Meaning(kind, role, owners)


def _as_function(site: _Site, usual: _Meaning, *, is_complete: bool) -> _Meaning | None:
    node, (_, scope, dialect, _) = site.node, site.context
    _, role, owners = usual
    if node.type == "function_definition" and _is_macro_call(site):
        return None
    if dialect.has_declarations and not is_complete:
        last = node.named_child(node.named_child_count - 1) if node.named_child_count else node
        role = role if last and last.type in nodes.NEEDS_NO_BODY else "declaration"
    # In a shell `log::info` is only a name, and in SQL what comes first is a schema.
    is_plain = site.name.type == "word" or node.type.startswith("create_")
    has_owner = site.is_own_field or (bool(site.named_owners) and not is_plain)
    if not (has_owner or scope.holds_members or node.type == "method_declaration"):
        return _Meaning("function", role, owners)
    is_constructor = site.word in dialect.constructors or (site.word,) == owners[-1:]
    return _Meaning("constructor" if is_constructor else "method", role, owners)


def _function_in(value: Node | None, context: Context) -> Node | None:
    """The function that a value is, as itself or as in `memo(() => 1)`."""
    while value is not None and value.type not in nodes.CLOSURES:
        if value.type in nodes.VALUE_WRAPPERS:
            value = value.named_child(0)
        elif _is_wrapper(value, context):
            value = next(iter(follow(value, "arguments/*:0", context.text)), None)
        else:
            return value if value.type == "function_definition" else None
    return value


def _may_be_function(value: Node | None, context: Context) -> bool:
    """As `memo(draw)` and `limit(() => 1)` may."""
    if value is None or not context.dialect.wrappers:
        return False
    given = follow(value, "arguments/*", context.text)
    return _is_wrapper(value, context) or any(_function_in(each, context) for each in given)


def _is_wrapper(call: Node, context: Context) -> bool:
    wrappers = context.dialect.wrappers
    return bool(wrappers and follow(call, f"function={wrappers} name={wrappers}", context.text))


class _PathStep(NamedTuple):
    choices: list[str]
    part: slice
    text: re.Pattern[bytes] | None


@functools.cache
def _compiled(paths: str) -> list[list[_PathStep]]:
    def step(written: str) -> _PathStep:
        choices, index, text = re.findall(r"(.+?)(?::(-?\d))?(?:(?<!\])=(.+))?$", written)[0]
        part = slice(int(index), int(index) + 1 or None) if index else slice(None)
        return _PathStep(choices.split("|"), part, re.compile(text.encode()) if text else None)

    return [list(map(step, path.split("/"))) for path in paths.split()]


def follow(node: Node, paths: str, text: bytes) -> list[Node]:
    """`Rule` describes the paths."""
    for path in _compiled(paths):
        found = [node]
        for choices, part, wanted in path:
            found = [child for each in found for child in _children(each, choices)[part]]
            if wanted:
                found = [each for each in found if wanted.fullmatch(text, *each.byte_range)]
        if found:
            return found
    return []


def _children(node: Node, choices: list[str]) -> list[Node]:
    if choices == ["."]:
        return [node]
    if choices == ["*"]:
        return [child for child in node.named_children if not child.is_extra]
    by_field = node.children_by_field_name(choices[0])
    return by_field or [child for child in node.children if child.type in choices]


def _name_holders(node: Node) -> list[Node]:
    for field in nodes.NAME_FIELDS:
        if children := node.children_by_field_name(field):
            return [child for child in children if child.type != ","]
    return [
        child
        for child in node.named_children
        if child.type in nodes.NAME_HOLDERS or child.type == "multi_variable_declaration"
    ]


def _names_in(holder: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Each name, without its pointers, parameters and qualifiers, and the nodes that hold those."""
    pending: list[tuple[Node, list[Node]]] = [(holder, [])]
    while pending:
        node, above = pending.pop()
        if node.type in nodes.NAME_LISTS:
            pending += [(child, []) for child in node.named_children[::-1] if not child.is_extra]
        elif node.type in nodes.WHOLE_NAMES or not node.named_child_count:
            yield node, above
        elif field := nodes.NAME_IN_PAIR.get(node.type):
            pending += [(child, []) for child in node.children_by_field_name(field)]
        elif node.type in nodes.NAME_WRAPPERS:
            pending.append((node.named_children[0], [*above[-_MAX_QUALIFIERS:], node]))
        elif inner := next(filter(None, map(node.child_by_field_name, nodes.INNER_FIELDS)), None):
            pending.append((inner, [*above[-_MAX_QUALIFIERS:], node]))


def _with_heading(node: Node, context: Context) -> Node:
    for parent in context.parents:
        if parent.type not in nodes.HEADINGS:
            break
        # One of a group, as in Go's `const ( ... )`, or a type in the middle of a member.
        is_group = parent.child_count > 1 and (second := parent.child(1)) and second.type == "("
        if is_group or (node.type in nodes.NEEDS_BODY and parent.child_by_field_name("declarator")):
            break
        node = parent
    return node


def _body(node: Node) -> Node | None:
    # A node with more children is a list of names, each of which would search it.
    some = node.named_children if node.named_child_count < _MAX_CHILDREN else ()
    children = (child for child in some if child.type in nodes.BODY_STARTS)
    return next(children, None) or node.child_by_field_name("body")


def _declares_function(site: _Site) -> bool:
    """Whether C's `f(...)` comes straight after it, unlike in `(*f)(...)`."""
    is_called = site.declarator is not None and site.declarator.type == "function_declarator"
    return is_called or site.name.type == "operator_cast"


def _is_macro_call(site: _Site) -> bool:
    """In C, `for_each(item, list) { ... }` parses as a function."""
    if site.node.child_by_field_name("declarator") is None:
        return False
    has_type, scope = site.node.child_by_field_name("type") is not None, site.context.scope
    return scope.is_local or (
        site.word.isupper() and not (has_type or site.qualifiers or scope.holds_members)
    )


def _only_assigns(site: _Site) -> bool:
    """True for `a.b = 1`, unless it sets an export or a prototype's member."""
    if site.qualifiers and site.node.type in nodes.ASSIGNMENTS:
        return site.qualifiers[-1] not in ("exports", "prototype")
    return site.node.type == "assignment_expression"


def _text(node: Node, text: bytes) -> str:
    end = min(node.end_byte, node.start_byte + 2 * MAX_NAME_CHARS)
    return text[node.start_byte : end].decode(errors="replace")
