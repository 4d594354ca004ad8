"""Rewriting ugrep's patterns in ripgrep's syntax."""

import re
import string

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.routes.matcher import NamedClasses

# Unlike ripgrep's, a word has no combining marks, and white space no Unicode line ends.
CLASSES = NamedClasses(word=r"[\pL\p{Nd}\p{Pc}]", space=r"[\s--[\x85\u2028\u2029]]")
# Unless -w is given, any character beyond ASCII ends a word, even a letter.
WORD_START, WORD_END = r"\b", "(?:[^0-9A-Za-z_]|$)"

_TOKEN = re.compile(r"\[\^?+\]?+(?:\[:\w+:\]|[^\]])*+\]|\\?\{[0-9]+(?:,[0-9]*)?\\?\}|\\.|.", re.S)
_MEMBER = re.compile(r"\[:\w+:\]|[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]|\A-|-\Z|[^-\\\[\]]")
_NAMED = {"[:space:]": r"\s", "[:digit:]": r"\d", "[:blank:]": r" \t"}
_OPERATORS = "(){}|+?"  # in a basic regex they take a backslash
_EDGES = (r"\b", r"\<", r"\>")
_WORD_CHARACTERS = frozenset(string.ascii_letters + string.digits + "_")
_ESCAPABLE = frozenset(string.punctuation + " ") - set("<>`'=_")
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


def of_text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def of_regex(pattern: str, *, is_basic: bool) -> list[str]:
    """The pieces of the same regex for ripgrep."""
    pieces = [
        each if each in _WORD_CHARACTERS else _piece(_extended(each) if is_basic else each)
        for each in _TOKEN.findall(pattern)
    ]
    depth = 0
    for before, piece, after in zip(["|", *pieces], pieces, [*pieces[1:], "|"], strict=False):
        if piece in _WORD_CHARACTERS:
            continue
        opens, closes = before in ("|", "("), after in ("|", ")")
        depth += {"(": 1, ")": -1}.get(piece, 0)
        is_misplaced = (
            (is_anchor(piece) and depth)
            or (piece == "^" and not opens)
            or (piece == "$" and not closes)
            or (piece in ("|", ")") and opens)
            or (piece in (r"\+", r"\?") and before.startswith("{"))
            or (is_repeat(piece) and (opens or is_repeat(before) or is_anchor(before)))
        )
        if is_misplaced:
            raise NeedsScan("the pattern has an anchor or an operator in an odd place")
    return [_edge(pieces, at) if each in _EDGES else each for at, each in enumerate(pieces)]


def _edge(pieces: list[str], at: int) -> str:
    """ugrep's word edges are regular only at the ends of a pattern, next to a plain letter."""
    before, after = ["|", *pieces[:at]], [*pieces[at + 1 :], "|", "|"]
    starts_word = after[0] in _WORD_CHARACTERS and not is_repeat(after[1])
    if before[-1] == "|" and starts_word and pieces[at] != r"\>":
        return WORD_START
    if after[0] == "|" and before[-1] in _WORD_CHARACTERS and pieces[at] != r"\<":
        return WORD_END
    raise NeedsScan("the pattern has a word edge in an odd place")


def has_line_end(regex: str) -> bool:
    return "$" in _TOKEN.findall(regex)


def is_repeat(piece: str) -> bool:
    return piece[0] in "*+?{"


def may_be_missed(pieces: list[str]) -> bool:
    """ugrep can miss matches if a class comes early in a branch, as `_aab` for `\\waab`."""

    def kind(piece: str) -> str:
        if piece.startswith(("[", r"\w", r"\S", r"\d")):
            return "["
        if piece in (".", r"\s", "(", ")", "|"):
            return "|" if piece == "|" else "."
        return "*" if is_repeat(piece) else "a"

    kinds = {piece: "" if is_anchor(piece) else kind(piece) for piece in set(pieces)}
    branches = "".join(map(kinds.__getitem__, pieces)).split("|")
    return any("[" in each and not re.match(r"aaa(?!\*)", each) for each in branches)


def is_anchor(piece: str) -> bool:
    return piece in ("^", "$", *_EDGES)


def _extended(token: str) -> str:
    """A basic regex's token as an extended one has it."""
    if token[0] == "\\" and token[1:2] == "{" and token.endswith("\\}"):
        return token.replace("\\", "")
    if token[0] == "\\" and token[1:] in tuple("()|+?"):
        return token[1]
    if token in tuple(_OPERATORS):
        return "\\" + token
    if token.lstrip("\\").startswith(("{", "}")):
        raise NeedsScan("the pattern has an odd brace")
    return token


def _piece(token: str) -> str:
    if token in (*"^$.*+?()|", r"\w", r"\s", r"\S", r"\d", *_EDGES):
        return token
    if re.fullmatch(r"\{[0-9]{1,2}(,[0-9]{0,2})?\}", token):
        return token
    if token[0] == "[" and token[1:]:
        return _bracket(token[1:-1])
    if token[0] == "\\" and token[1:] in _ESCAPABLE:
        return of_text(token[1])
    if token[0] in "\\[{}":
        raise NeedsScan(f"ugrep has its own reading of {token}")
    return of_text(token)


def _bracket(text: str) -> str:
    negation = "^" if text.startswith("^") else ""
    text = text.removeprefix("^")
    members = _MEMBER.findall(text)
    is_plain = text.isascii() and "".join(members) == text and not text.startswith(":")
    if not is_plain or re.search(r"&&|\|\||--", text):
        raise NeedsScan("the pattern has an odd bracket")
    if any(member.startswith("[") and member not in _NAMED for member in members):
        raise NeedsScan("ugrep's named classes are not ASCII")
    spelled = (each if each[1:] else f"\\x{ord(each):02x}" for each in members)
    return f"[{negation}{''.join(_NAMED.get(each, each) for each in spelled)}]"
