"""What an answer must say about the files that it did not cover and the words that it missed."""

import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hayfork.semantic.indexing.order import as_written
from hayfork.semantic.indexing.view import JoinedView, View
from hayfork.semantic.question import Hit, Question
from hayfork.semantic.ranking.filters import allowed_files, path_filter
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.selection import NOT_SOURCE
from hayfork.semantic.store import terms
from hayfork.semantic.store.snapshot import Searchable
from hayfork.workspace.location import within
from hayfork.workspace.text import start_of

_MAX_WORDS, _NAMED_WORDS, _NAMED_CHARS = 8, 4, 40
_WELL_ANSWERED = 0.7  # if the best file has this share of the words, left-out files are not checked
# Limits on checking the left-out files for a question's words.
_LOOKED_AT_FILES, _LOOKED_AT_BYTES, _LINK_SECONDS = 100, 4 << 20, 1.0
# Files left out for other reasons are not opened: they are secret, excluded or binary.
_MAY_BE_READ = ("vendored", "generated", "minified", "too large", "malformed")
_HOLDS_ANY_WORD = re.compile(r"lock\b|\.(?:map|svg|sum)$")
_SEE_LIST = "see `hayfork ask --left-out`"

Files = NDArray[np.bool_]


def notes_on_files(
    root: Path, view: View | JoinedView, question: Question, query: ParsedQuery, hits: Sequence[Hit]
) -> list[str]:
    notes = [f"some files may be missing: {view.trouble}"] if view.trouble else []
    is_in_scope, catalog = within(*question.paths), view.snapshot.catalog
    if any("/." in (root / path).as_posix() for path in question.paths or ("",)):
        state = [p for p, why in view.left_out().items() if why == NOT_SOURCE and is_in_scope(p)]
        if state:
            notes.append(
                f"{len(state)} hidden data file(s), such as {state[0]}, were not searched, "
                f"since they may hold a tool's credentials or state; {_SEE_LIST}"
            )
    if unread := sum(map(is_in_scope, view.unread)):
        return [
            *notes,
            f"{unread} of {sum(map(is_in_scope, view.wanted))} files are not read yet, "
            "and were not searched; run `hayfork index --semantic` to read them all",
        ]
    allowed = allowed_files(catalog, question)
    words = () if query.is_broad else query.key_words[:_MAX_WORDS]
    holders = {word: _holders(view.snapshot, word) & allowed for word in words}
    absent = [word for word in words if not holders[word].any()]
    best = catalog.paths.index(hits[0].path) if hits else None
    answered = 0 if best is None else len([word for word in words if holders[word][best]])
    if hits and not absent and answered >= _WELL_ANSWERED * len(words):
        return notes

    if note := _on_left_out_file(root, view, question, words, absent, answered):
        return [*notes, note]
    named = {part for name in query.names for part in name.parts} if not query.details else set()
    causes = []
    if not allowed.any():
        if any(map(is_in_scope, catalog.paths if view.left_out() else view.listed)):
            causes.append("no file passes the filters")
    elif absent and (2 * len(absent) >= len(words) or named.intersection(absent)):
        causes.append(f"no file that was searched has {_listed(absent)}")
    elif hits:
        return notes
    left_out = view.left_out() | view.links(_LINK_SECONDS)
    if count := sum(map(is_in_scope, left_out)):
        causes.append(f"{count} file(s) here are not indexed; {_SEE_LIST}")
    return [*notes, "; ".join(causes)] if causes else notes


def _holders(snapshot: Searchable, word: str) -> Files:
    """The files that have a word, in their text or their path."""
    catalog, parts = snapshot.catalog, terms.parts_of(word)
    wanted = parts if terms.is_unspaced(word) else ["".join(parts)]
    counts = np.zeros(len(catalog.paths))
    for term in map(terms.stem, wanted[:_MAX_WORDS]):
        marked = (mark + term for mark in ("", terms.FILE_NAME, terms.FOLDER))
        places = np.concatenate([snapshot.postings(each).chunks for each in marked])
        counts[catalog.files[places]] += 1
    # Some of the pairs in a run of Chinese straddle two words.
    return 2 * counts >= max(len(wanted[:_MAX_WORDS]), 1)


def _on_left_out_file(
    root: Path, view: View | JoinedView, question: Question, words: Sequence[str],
    absent: list[str], answered: int,
) -> str:  # fmt: skip
    """A note on a left-out file with more of the question's words than the best result's file."""
    spelled = {word: as_written(terms.stem(word.lower())) for word in words}
    admits, reasons = path_filter(question), view.left_out()
    any_word = re.compile("|".join(map(re.escape, spelled.values())))
    named = (path for path in reasons if any_word.search(path.lower()) and admits(path))
    held = {
        path: {word for word in words if spelled[word] in path.lower()}
        for path in named
        if not reasons[path].startswith(("binary", "excluded"))
    }
    likeliest = chain(sorted(held, key=lambda path: -len(held[path])), reasons)
    readable = (each for each in likeliest if reasons[each].startswith(_MAY_BE_READ))
    room = _LOOKED_AT_BYTES
    for path in dict.fromkeys(islice(filter(admits, readable), _LOOKED_AT_FILES)):
        if room > 0 and not _HOLDS_ANY_WORD.search(path):
            text = start_of(f"{root}/{path}", room).lower()
            room -= len(text)
            found = {word for word in words if spelled[word].encode() in text}
            found |= held.get(path, set())
            # A large file has some of any question's words.
            if len(found) == len(words) or found.intersection(absent):
                held[path] = found
    path = max(held, key=lambda path: len(held[path]), default="")
    if not path or len(held[path]) <= answered or 2 * len(held[path]) < len(words):
        return ""
    has = _listed([word for word in words if word in held[path]], "and")
    return f"{path} has {has}, but is not indexed ({reasons[path]}); {_SEE_LIST}"


def _listed(words: Sequence[str], conjunction: str = "or") -> str:
    *others, last = (f'"{word[:_NAMED_CHARS]}"' for word in words[:_NAMED_WORDS])
    return f"{', '.join(others)} {conjunction} {last}" if others else last
