"""A regex as a nondeterministic automaton over characters, by Thompson's construction."""

from enum import IntEnum
from typing import NamedTuple

from hayfork.grep.pattern.charsets import CharSet
from hayfork.grep.pattern.regex import MAX_STEPS, Either, Loop, Regex
from hayfork.grep.pattern.syntax import Atom, UnsupportedError


class Kind(IntEnum):
    MATCH = 0
    CHARACTER = 1
    FORK = 2
    ASSERTION = 3


class State(NamedTuple):
    kind: Kind
    next: int = 0
    detail: CharSet | Atom | int = 0  # for a fork, the less preferred next state


def build_automaton(regex: Regex) -> tuple[list[State], int]:
    """The states, of which the first is the match, and the number of the one to start from."""
    states = [State(Kind.MATCH)]
    return states, _add(states, regex, 0)


def _add(states: list[State], regex: Regex, following: int) -> int:
    """Works backwards, so that each state's successor exists already."""
    for step in reversed(regex):
        if isinstance(step, Loop):
            following = _add_loop(states, step, following)
        elif isinstance(step, Either):
            *preferred, following = [_add(states, branch, following) for branch in step.branches]
            for branch in reversed(preferred):
                following = _append(states, State(Kind.FORK, branch, following))
        else:
            kind = Kind.ASSERTION if isinstance(step, Atom) else Kind.CHARACTER
            following = _append(states, State(kind, following, step))
    return following


def _add_loop(states: list[State], loop: Loop, after: int) -> int:
    def fork(body: int) -> State:
        return State(Kind.FORK, *((body, after) if loop.greedy else (after, body)))

    if max(loop.least, loop.most or 0) > MAX_STEPS:
        raise UnsupportedError("a repeat count is too large")
    following, copies = after, loop.least
    if loop.most is None:
        again = _append(states, fork(after))
        body = _add(states, loop.body, again)
        states[again] = fork(body)
        following, copies = (body, copies - 1) if copies else (again, 0)
    else:
        for _ in range(loop.most - loop.least):
            following = _append(states, fork(_add(states, loop.body, following)))
    for _ in range(copies):
        before, following = following, _add(states, loop.body, following)
        if following == before:
            # Nested repeats would take for ever.
            raise UnsupportedError("it repeats an empty group")
    return following


def _append(states: list[State], state: State) -> int:
    if len(states) >= MAX_STEPS:
        raise UnsupportedError("it is too large")
    states.append(state)
    return len(states) - 1
