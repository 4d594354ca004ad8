"""Definitions from the text alone, where there is no parser or it fails; comments; headings."""

import functools
import re
from collections.abc import Iterator

from hayfork.syntax.definitions import MAX_NAME_CHARS, Definition
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.languages import MARKUP, PROSE, PURE_DATA
from hayfork.syntax.nodes import FUNCTION_KINDS, TYPE_KINDS

_WORDS_BY_KIND = {
    "function": """def defp defmacro fn fun func function function! sub subroutine proc procedure
        rpc macro task modifier event filter @mixin @function""",
    "type": "data newtype record typealias message contract entity domain",
    "interface": "protocol defprotocol service",
    "module": "defmodule",
    "trait": "mixin",
    "variable": "val var let const given",
}
_KINDS = {word: kind for kind, words in _WORDS_BY_KIND.items() for word in words.split()}
_KINDS |= {kind: kind for kind in TYPE_KINDS - {"table"}}
# In the languages with a parser these are ordinary names.
_ALSO_NAMES = ("task", "event", "filter", "modifier", "data", "message", "service", "entity")
_WORD = r"[A-Za-z_\x80-\xff][\w\x80-\xff]*+"
_SCOPE = r"(?P<scope>(?:\w++(?:<[^\n()]{0,80}>)?\??(?:\.|::?|/)){0,9})"
_NAME = rf"{_SCOPE}(?P<name>{_WORD}(?:-\w+)*+(?:[?!](?=[\s(,]))?)"
_MODIFIERS = (
    r"(?:(?:pub(?:\([\w: ]+\))?|public|private|protected|internal|export|default|static|final"
    r"|abstract|sealed|open|case|implicit|override|inline|local|async|unsafe|const|extern|typedef"
    r"|suspend|actual|expect|data|enum|operator|mutating|partial|pure|recursive|annotation"
    r"|@\w+) +){0,5}"
)
_ANNOUNCED = (
    rf"{_MODIFIERS}(?P<keyword>{'|'.join(_KINDS)}) +"
    rf"(?:rec +|<[^>\n]*> *|[A-Z]+_[A-Z_]+ +(?=\w))?{_NAME}"
    r"(?! *;| +[*&]*\w+[;,)\[]| +[*&]| +\w+ =[^=\n]*;)"  # not C's `struct stat *info;`
    r"(?=[ \t]*(?:$|[^\w\s]|(?:do|where|extends|implements|with|final|is|[a-z])\b|[\w ']+=))"
)
_ASSIGNED = rf"{_MODIFIERS}{_NAME} *(?:<-|:?=) *(?:async +)?(?:function|func|fun|fn|lambda)\b"
_TYPED = (  # as C's `int *name(void) {`
    r"(?!(?:return|else|new|throw|await|case|if|for|while)\b)(?:[\w:<>,?\[\]]+[ \t*&]+){1,6}"
    rf"(?!(?:if|for|while|switch|catch)\b){_NAME} ?\([^;{{}}]{{0,400}}\)[\w\s]{{0,40}}(?:\{{|=>)"
)
_LISP = r"\(def(?!ault)[\w-]* +\(?(?:\^\S+ +)*(?P<name>[^\s()\[\]]+)"
_SQL = (
    r"(?i:create\s+(?:or\s+\w+\s+|definer\s*=\s*\S+\s+)?(?:(?!for\s)\w+\s+){0,3}?"
    r"(?P<keyword>table|view|index|function|proc|procedure|trigger|type|sequence|domain|aggregate|schema"
    r"|package)\s+(?:concurrently\s+|body\s+)?(?:if\s+not\s+exists\s+)?(?!on\s))"
    r"""(?P<scope>(?:[^\s.(]+\.){0,2})["`\[]?(?P<name>[\w$\x80-\xff]+)"""
)
# For each language, regexes for the text after a line's indentation, with the kind that they find.
_KEYWORD, _MACRO = (_ANNOUNCED, ""), (rf"# *define +{_NAME}", "macro")
_USUAL = (_KEYWORD, (_ASSIGNED, "function"))
_C_LIKE = (*_USUAL, (_TYPED, "function"), _MACRO)
_IN_ANY_CASE = ((f"(?i:{_ANNOUNCED})", ""),)
_UNINDENTED = rf"(?<![ \t]){_NAME}"
_PATTERNS: dict[str, tuple[tuple[str, str], ...]] = {
    **dict.fromkeys(["", "c", "cpp", "csharp", "d", "dart", "groovy", "java", "shader"], _C_LIKE),
    **dict.fromkeys(["ada", "fortran", "pascal", "powershell", "vb", "vhdl"], _IN_ANY_CASE),
    **dict.fromkeys(["elm", "haskell"], (_KEYWORD, (rf"{_UNINDENTED}'? ::? ", "function"))),
    **dict.fromkeys(["clojure", "lisp"], ((_LISP, "function"),)),
    **dict.fromkeys([*MARKUP, *PURE_DATA], ()),
    "assembly": ((rf"(?:\w*(?:ENTRY|START)\w*\(|\.macro +|(?=\w+:)){_NAME}", "function"), _MACRO),
    "cmake": ((rf"(?i:function|macro) *\( *{_NAME}", "function"),),
    "erlang": ((rf"{_UNINDENTED}\(", "function"), (rf"-(?:type|record|define)[ (]{_NAME}", "type")),
    "julia": (*_USUAL, (rf"{_NAME}\([^=\n]*\) += ", "function")),
    "make": ((rf"{_UNINDENTED} *:(?!=)", "target"), (rf"{_UNINDENTED} *[:?]?=", "variable")),
    "matlab": ((rf"(?P<keyword>function|class)(?:def)? +(?:[^=\n]*= *)?{_NAME}", ""),),
    "objc": (
        *_C_LIKE,
        (rf"[-+] *\([^\n:;]*?\) *{_NAME}", "method"),
        (rf"@(?:interface|implementation|protocol) +{_NAME}(?! *[;,])", "class"),
    ),
    "perl": (*_USUAL, (rf"package +{_NAME}", "module")),
    "protobuf": (_KEYWORD, (rf"(?!option )(?:[\w.<>,]+ +){{0,3}}{_NAME} *= *-?\d", "field")),
    "sql": ((_SQL, ""),),
}
_STATEMENT = re.compile(rb"(?is)(?:\$(\w*)\$.*?\$\1\$|\bbegin\b.*\bend\b|[^;])*+;?")
_COMMENT_LINE = re.compile(
    rb"[ \t]*(?://|/\*|\*[\s/]|--[\s\[-]|;|#(?! *define )[\s#\[']"
    rb"|@(?:doc|spec|impl)\b|@[\w.]+(?:\(.*\))?\n)"
)
_BLOCK_COMMENTS = {b"*/": b"/*", b'"""': b'@doc """', b"]]": b"--[["}
_MAX_COMMENT_BYTES = 20_000
_HEADING = re.compile(
    rb"(?m)^(?:(#{1,6}|={1,6}) +(\S.*)|(```|~~~).*|[ \t]*(\S.*)\n(([=~^-])\6{2,})[ \t]*$)"
)


def guess_definitions(language: str, text: bytes) -> Iterator[Definition]:
    """In the order of the text. Each ends where its indentation does."""
    if language in PROSE:
        yield from _sections(text)
        return
    found: dict[int, tuple[re.Match[bytes], str]] = {}
    for pattern, kind in _PATTERNS.get(language, _USUAL):
        for each in re.finditer(rf"(?m)^(?P<indent>[ \t]{{0,200}}+)(?:{pattern})".encode(), text):
            found.setdefault(each.start(), (each, kind))
    holders: list[Definition] = []
    starts = sorted(found)
    for line, next_line in zip(starts, [*starts[1:], len(text)], strict=False):
        each, kind = found[line]
        keyword = "" if kind else each["keyword"].decode().lower()
        kind = kind or _KINDS.get(keyword, keyword)
        while holders and holders[-1].end <= line:
            holders.pop()
        is_local = kind == "variable" and holders and holders[-1].kind not in TYPE_KINDS
        is_name = keyword in _ALSO_NAMES and language in DIALECTS
        if is_local or is_name or len(each["name"]) > MAX_NAME_CHARS:
            continue
        if language == "sql" and (statement := _STATEMENT.match(text, each.end(), next_line)):
            end = statement.end()
        else:
            end = _block_end(text, each.end("name"), len(each["indent"]))
        outer = (*holders[-1].owners, holders[-1].name) if holders else ()
        own = re.findall(r"<.*>|(\w+)", each.groupdict().get("scope", b"").decode(errors="replace"))
        definition = Definition(
            kind, each["name"].decode(errors="replace"), (*outer, *filter(None, own)), "definition",
            *each.span("name"), each.end("indent"), 0, end, is_guess=True,
        )  # fmt: skip
        if kind in TYPE_KINDS | FUNCTION_KINDS or kind == "variable":
            holders.append(definition)
        yield definition


def comment_start(data: bytes, line: int) -> int:
    """Where the comments and attributes begin that stand right above the line at an offset."""
    while line:
        above = data.rfind(b"\n", 0, line - 1) + 1
        if not _COMMENT_LINE.match(data, above, line) or data.endswith(b"*/\n", above, line):
            marks = (mark for mark in _BLOCK_COMMENTS if data.endswith(mark, above, line - 1))
            if not (mark := next(marks, None)):
                break
            earliest = max(line - _MAX_COMMENT_BYTES, 0)
            opened = data.rfind(_BLOCK_COMMENTS[mark], earliest, line)
            above = data.rfind(b"\n", 0, max(opened, 0)) + 1
            is_closed_earlier = (
                data.find(mark, opened + len(_BLOCK_COMMENTS[mark]), line - 1 - len(mark)) >= 0
            )
            if opened < 0 or is_closed_earlier or data[above:opened].strip():
                break
        line = above
    return line


@functools.cache
def _dedented(indent: int) -> re.Pattern[bytes]:
    closer, other = rb"(\}.*|(?i:end).*)", rb"(?![\s{)]|#if|(?i:begin)\b)"
    return re.compile(rb"\n(?:[ \t]{%d}%s|[ \t]{0,%d}%s)" % (indent, closer, indent, other))


def _block_end(text: bytes, start: int, indent: int) -> int:
    found = _dedented(indent).search(text, start)
    end = len(text) if not found else found.end() if found[1] else found.start()
    while end > start and text[end - 1 : end].isspace():
        end -= 1
    return end


def _sections(text: bytes) -> Iterator[Definition]:
    """By the headings of Markdown, AsciiDoc or reStructuredText. Each includes its subsections."""
    headings, is_fenced = [], False
    for found in _HEADING.finditer(text):
        if found[3]:
            is_fenced = not is_fenced
        elif found[1] and not is_fenced:
            headings.append((len(found[1]), found.start(), *found.span(2)))
        elif not is_fenced and len(found[4].decode(errors="replace").rstrip()) <= len(found[5]):
            headings.append((1 if found[6] == b"=" else 2, found.start(), *found.span(4)))
    for at, (level, start, name_start, name_end) in enumerate(headings):
        later = (headings[each] for each in range(at + 1, len(headings)))
        end = next((each[1] for each in later if each[0] <= level), len(text) - 1)
        name = text[name_start:name_end].decode(errors="replace").rstrip("#= ")[:MAX_NAME_CHARS]
        yield Definition("section", name, (), "definition", name_start, name_end, start, 0, end)
