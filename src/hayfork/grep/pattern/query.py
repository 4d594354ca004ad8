"""Plans: AND/OR queries over folded text, and the algebra that keeps them small."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

MIN_TEXT_BYTES = 3  # one trigram

# Looking for redundant parts is quadratic, so it is done only among this many.
_MAX_COMPARED = 32


@dataclass(frozen=True, slots=True)
class Text:
    """The folded text holds these bytes: at least three, and no newline or NUL among them."""

    value: bytes
    exact: bytes = b""  # the same before folding, if that is known

    def __str__(self) -> str:
        return repr(self.value.decode(errors="backslashreplace"))


@dataclass(frozen=True, slots=True)
class Trait:
    """A block's signature has this bit. Only `traits` makes these, for the direct route."""

    bit: int
    parts: ClassVar[tuple["Plan", ...]] = ()

    def __str__(self) -> str:
        return f"trait {self.bit}"


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple["Plan", ...]

    def __str__(self) -> str:
        return _joined(self.parts, " AND ") or "ANY"


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple["Plan", ...]

    def __str__(self) -> str:
        return _joined(self.parts, " OR ")


Plan: TypeAlias = Text | Trait | And | Or

ANY = And(())  # may match anywhere; never a part of another plan


def one_of(texts: Iterable[str]) -> Plan:
    """The plan that asks for any of these folded texts."""
    values = [text.encode() for text in texts]
    if min(map(len, values)) < MIN_TEXT_BYTES:
        return ANY
    return Text(values[0]) if len(values) == 1 else any_of(map(Text, values))


def any_of(plans: Iterable[Plan]) -> Plan:
    """The disjunction of one or more plans."""
    parts: list[Plan] = []
    for plan in plans:
        if isinstance(plan, And) and not plan.parts:
            return ANY
        parts.extend(plan.parts if isinstance(plan, Or) else (plan,))
    parts = list(dict.fromkeys(parts))
    if len(parts) <= _MAX_COMPARED:
        # "foo" OR "food" is "foo".
        values = [part.value for part in parts if isinstance(part, Text)]
        longer = {one for one in values for other in values if other in one and other != one}
        parts = [part for part in parts if not (isinstance(part, Text) and part.value in longer)]
    return parts[0] if len(parts) == 1 else Or(tuple(parts))


def all_of(plans: Iterable[Plan]) -> Plan:
    """The conjunction of some plans, or of as many as are worth checking."""
    parts: list[Plan] = []
    for plan in plans:
        parts.extend(plan.parts if isinstance(plan, And) else (plan,))
    if len(parts) > 1:
        parts = _without_implied(list(dict.fromkeys(parts))[:_MAX_COMPARED])
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def rarest_texts(plan: Plan) -> list[bytes]:
    """A few long texts, at least one of which is in every match. ANY has none."""
    if isinstance(plan, Text):
        return [plan.value]
    choices = [rarest_texts(part) for part in plan.parts]
    if isinstance(plan, Or):
        return list(dict.fromkeys(text for texts in choices for text in texts))
    return rarest(choices)


def rarest(choices: Iterable[list[bytes]]) -> list[bytes]:
    return min(choices, key=lambda texts: sum(1 / len(text) ** 2 for text in texts), default=[])


def size(plan: Plan) -> int:
    """The number of texts in a plan."""
    return 1 if isinstance(plan, Text) else sum(map(size, plan.parts))


def fit(plan: Plan, max_texts: int) -> Plan:
    """Weaken a plan until it holds no more than `max_texts` texts."""
    if size(plan) <= max_texts:
        return plan
    if isinstance(plan, Text):
        return ANY
    if isinstance(plan, Or):
        return any_of(fit(part, max_texts // len(plan.parts)) for part in plan.parts)
    kept = []
    for part in sorted(plan.parts, key=size):
        kept.append(fit(part, max_texts))
        max_texts -= size(kept[-1])
    return all_of(kept)


def _without_implied(parts: list[Plan]) -> list[Plan]:
    """Drop each conjunct that another implies: "foo" AND "food" is "food"."""
    clauses = {index: values for index, part in enumerate(parts) if (values := _values(part))}
    implied = set()
    for index, weak in list(clauses.items()):
        if any(strong is not weak and _implies(strong, weak) for strong in clauses.values()):
            # Deleted at once, or two equivalent clauses would remove each other.
            del clauses[index]
            implied.add(index)
    return [part for index, part in enumerate(parts) if index not in implied]


def _values(plan: Plan) -> list[bytes] | None:
    """The alternatives of a plan that is only a short list of texts."""
    if isinstance(plan, Text):
        return [plan.value]
    values = [part.value for part in plan.parts if isinstance(part, Text)]
    return values if 0 < len(values) == len(plan.parts) <= _MAX_COMPARED else None


def _implies(strong: list[bytes], weak: list[bytes]) -> bool:
    return all(any(map(value.__contains__, weak)) for value in strong)


def _joined(parts: tuple[Plan, ...], operator: str) -> str:
    return operator.join(f"({part})" if isinstance(part, And | Or) else str(part) for part in parts)
