"""A file's outline, from its tree-sitter parse.

The walk enters only what can hold a definition or must be cut, which is a small part of the tree.
It is several times faster than a tree-sitter query, which visits every node and is slow to compile.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from tree_sitter import Node, Parser

from hayfork.syntax import nodes
from hayfork.syntax.grammars import load_grammar
from hayfork.syntax.outline import Definition, Outline, guess_definitions

_MAX_DEPTH = 40
_MAX_DEFINITIONS = 20_000
_READ_BYTES = 8 << 10
# Parsing takes 0.3 s a megabyte. Some grammars take quadratic time on odd text, such as a long
# run of comments in Python.
_PARSE_SECONDS, _PARSE_SECONDS_PER_MEGABYTE = 0.5, 0.5


class _Place(NamedTuple):
    """A node whose children are yet to be visited."""

    node: Node
    depth: int
    first_line: int  # with the comments above it
    scope: str
    in_function: bool


def _parse(grammar: str, source: bytes) -> Node | None:
    """None if it takes too long. Between reads, other threads get their turn."""
    parser = Parser(load_grammar(grammar))
    if len(source) <= _READ_BYTES:
        return parser.parse(source).root_node
    deadline = time.thread_time() + _PARSE_SECONDS + _PARSE_SECONDS_PER_MEGABYTE * len(source) / 1e6
    is_cut_short = is_parsed = False

    # Nodes read their text through this too.
    def read(offset: int, _: object) -> bytes:
        nonlocal is_cut_short
        is_cut_short = not is_parsed and (is_cut_short or time.thread_time() > deadline)
        return b"" if is_cut_short else source[offset : offset + _READ_BYTES]

    root = parser.parse(read).root_node
    is_parsed = True
    return None if is_cut_short else root


def parse_outline(
    grammar: str, source: bytes, lines: list[str], fits: Callable[[int, int], bool]
) -> Outline:
    """`fits` says whether the lines from one number to another, inclusive, fit in a chunk."""
    outline = Outline()
    if (root := _parse(grammar, source)) is None:
        guess_definitions(outline, lines, [range(len(lines))])
        return outline
    unparsed = [range(len(lines))] if root.has_error else []
    pending = [_Place(root, 0, 0, "", False)]
    while pending:
        parent = pending.pop()
        is_wrapper = parent.node.type in nodes.WRAPPERS
        above = parent.first_line if is_wrapper else None  # where the preamble began
        previous_end = -1
        for node in parent.node.named_children:
            node_type, start = node.type, node.start_point[0]
            # A grammar may put a missing end after the last line.
            if start >= len(lines) or len(outline.definitions) >= _MAX_DEFINITIONS:
                break
            end_row, end_column = node.end_point
            end = max(start, min(end_row - (end_column == 0), len(lines) - 1))
            if not is_wrapper and start > previous_end + 1:
                above = None
            first = start if above is None else above
            if node_type in nodes.PREAMBLES:
                if above is None and start > previous_end:
                    above = start
                    outline.mark_start(start, parent.depth)
                previous_end = end
                continue
            if first > previous_end and not is_wrapper and node_type not in nodes.BODIES:
                outline.mark_start(first, parent.depth)
            previous_end = end
            if not is_wrapper:
                above = None

            scope, in_function = parent.scope, parent.in_function
            enter = node_type in nodes.CONTAINERS and not in_function
            if node_type in nodes.KINDS and (named := nodes.describe(node, in_function)):
                kind, name, owner, name_line = named
                outline.definitions.append(
                    Definition(kind, name, owner or scope, first, name_line, end)
                )
                if kind in nodes.LEAF_KINDS:
                    in_function = True
                else:
                    enter, scope = True, "" if kind == "namespace" else name
            elif node_type == "token_tree":  # a Rust macro's input, which often holds items
                if end > start and not in_function and not root.has_error:
                    unparsed.append(range(start, end + 1))
                continue
            if node_type in nodes.CLOSURES:
                in_function = True
            if parent.depth < _MAX_DEPTH and (enter or not fits(first, end)):
                pending.append(_Place(node, parent.depth + 1, first, scope, in_function))
    guess_definitions(outline, lines, unparsed)
    return outline
