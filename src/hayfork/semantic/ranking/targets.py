"""The chunks that a question points at: by a name, a traceback, a path or a quote."""

import functools
import posixpath
import re
from dataclasses import dataclass

import numpy as np

from hayfork.semantic.ranking import lexical, tuning
from hayfork.semantic.ranking.fusion import Scores
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.ranking.report import Frame
from hayfork.semantic.roles import Role
from hayfork.semantic.store import terms
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.semantic.store.snapshot import Searchable

_NOT_A_TYPE = 0.6
_OTHER_SPELLING = _OTHER_OWNER = 0.5
# A name with more definitions, such as `new`, is too common for reading them all to pay.
_MAX_READ, _ALWAYS_READ = 200, 20

_MAX_NAMESAKES = 5
_ONLY_ITS_NAME = 0.5  # the weight of a file of the right name in another folder
_OTHER_LINE = 0.7  # the weight of the function's other chunks, as lines move between versions
_DEPENDENCY = re.compile(r"/(?:(?:site|dist)-packages|node_modules)/(.+)")

_WORD = re.compile(r"\w+")
# A message has values where its source has placeholders, so a run of this many words will do.
_RUN_WORDS = 4
_READ_PER_QUOTE = 12
_TERMS_PER_QUOTE = 12


def definitions(snapshot: Searchable, query: ParsedQuery) -> Scores:
    """For each chunk, from 0 to 1: how surely it defines a name in the query."""
    catalog = snapshot.catalog
    found = np.zeros(len(catalog.ids))
    for (*qualifiers, name), weight in query.names:
        whole = terms.whole_name(name)
        places = snapshot.postings(terms.DEFINED + whole).chunks
        if not len(places):
            continue
        types = snapshot.postings(terms.TYPE + whole).chunks
        strengths = np.where(np.isin(places, types), 1.0, _NOT_A_TYPE)
        if len(places) <= max(_MAX_READ // len(query.names), _ALWAYS_READ):
            owner = terms.whole_name(qualifiers[-1]) if qualifiers else ""
            for index, chunk in enumerate(snapshot.chunks(catalog.ids[places])):
                if name not in chunk.defines:
                    strengths[index] *= _OTHER_SPELLING
                context = " ".join([chunk.path, chunk.symbol, *chunk.types])
                if owner and owner not in terms.whole_name(context):
                    strengths[index] *= _OTHER_OWNER
        strengths /= strengths.max()
        if query.details:  # a long text names many things, so rare names count more
            strengths *= weight / np.linalg.norm(strengths)
        found[places] = np.maximum(found[places], strengths)
    return found


def overviews(snapshot: Searchable, query: ParsedQuery) -> Scores:
    """For each chunk, from 0 to 1: whether it opens a README, and how near the root."""
    catalog = snapshot.catalog
    found = np.zeros(len(catalog.ids))
    if query.is_broad:
        places = snapshot.postings(terms.FILE_NAME + terms.stem("readme")).chunks
        found[places] = [1 / (1 + catalog.paths[file].count("/")) for file in catalog.files[places]]
    return found


@dataclass(frozen=True, slots=True)
class References:
    """Scores are for each chunk, from 0 to 1."""

    traceback: Scores
    paths: Scores
    framed: list[int]  # the likeliest chunk of each of a traceback's frames
    frames: dict[int, Frame]  # the first that points at each chunk, by the chunk's place


def find_references(snapshot: Searchable, query: ParsedQuery) -> References:
    catalog = snapshot.catalog
    pointing: dict[int, Frame] = {}
    framed: list[int] = []

    def score(frames: tuple[Frame, ...], fading: float, likeliest: list[int]) -> Scores:
        chunks, files, depth = np.zeros(len(catalog.ids)), np.zeros(len(catalog.paths)), 0
        for frame in frames:
            located = _locate(snapshot, frame)
            for file, (sureness, inside) in located.items():
                weight = sureness / (1 + fading * depth)
                files[file] = max(files[file], weight)
                at_line = snapshot.place_of_line(file, frame.line) if frame.line else None
                chunks[inside] = np.maximum(chunks[inside], weight * _OTHER_LINE)
                if at_line is not None and (at_line in inside or not frame.function):
                    chunks[at_line] = max(chunks[at_line], weight)
                    pointing.setdefault(at_line, frame)
                    likeliest.append(at_line)
                else:
                    likeliest += inside[:1]
                for place in inside:
                    pointing.setdefault(place, frame)
            if located:  # frames of other projects do not count
                depth += 1
        scores: Scores = tuning.POINTED_CHUNK * chunks
        return scores + (1 - tuning.POINTED_CHUNK) * files[catalog.files]

    traceback = score(query.frames, tuning.OUTER_FRAMES, framed)
    return References(traceback, score(query.files, 0, []), framed, pointing)


def _locate(snapshot: Searchable, frame: Frame) -> dict[int, tuple[float, list[int]]]:
    """For each file that may be meant: how surely, and the chunks of the frame's function."""
    catalog, inside = snapshot.catalog, np.zeros(0, np.intp)
    if frame.function:
        name = terms.stem(terms.whole_name(frame.function[-1]))
        inside = snapshot.postings(terms.SYMBOL + name).chunks
    # Without a path, a class is looked for in the file of its name.
    files, sureness = _files_named(catalog, frame.path or "/".join(frame.function[:-1]))
    located = {file: inside[catalog.files[inside] == file].tolist() for file in files}
    if any(located.values()):
        located = {file: places for file, places in located.items() if places}
    elif sureness < 1 and frame.function:
        return {}  # another project's file of the same name
    if len(located) > _MAX_NAMESAKES:
        return {}
    return {file: (sureness / len(located), places) for file, places in located.items()}


def _files_named(catalog: ChunkCatalog, written: str) -> tuple[list[int], float]:
    """Those whose paths end most like a path, or like a module such as `shop.cart.Cart`."""
    is_installed = _DEPENDENCY.search(written)
    path = is_installed[1] if is_installed else written
    extension = posixpath.splitext(path)[1]
    files = catalog.files_by_stem.get(terms.file_name(path).lower(), [])
    files = [file for file in files if _same_kind(catalog.paths[file], extension)]
    if extension and files:
        best, shared = longest_ending(catalog, files, _folders_and_name(path))
        is_whole = shared in (
            len(_folders_and_name(each)) for each in (path, catalog.paths[best[0]])
        )
        return best, 1.0 if shared > 1 or (is_whole and not is_installed) else _ONLY_ITS_NAME
    parts = re.split(r"[./]", path.lower())
    for end in range(len(parts), 1, -1):
        if files := catalog.files_by_stem.get(parts[end - 1], []):
            best, shared = longest_ending(catalog, files, parts[:end])
            if shared > 1:
                return best, tuning.MODULE
    return [], 0.0


def _same_kind(path: str, extension: str) -> bool:
    """A traceback often names the JavaScript that TypeScript was compiled to."""
    return path.endswith(extension) or (extension == ".js" and path.endswith((".ts", ".tsx")))


@functools.lru_cache(maxsize=5000)
def _folders_and_name(path: str) -> list[str]:
    *folders, name = posixpath.splitext(path.lower())[0].split("/")
    return [*folders, name] if name == terms.file_name(path).lower() else folders


def longest_ending(
    catalog: ChunkCatalog, files: list[int], parts: list[str]
) -> tuple[list[int], int]:
    def shared(file: int) -> int:
        own = _folders_and_name(catalog.paths[file])
        pairs = list(zip(reversed(own), reversed(parts), strict=False))
        return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))

    counts = list(map(shared, files))
    most = max(counts)
    return [file for file, count in zip(files, counts, strict=True) if count == most], most


def quotes(snapshot: Searchable, query: ParsedQuery) -> Scores:
    """For each chunk, from 0 to 1. A quote that many chunks hold says little about each."""
    catalog = snapshot.catalog
    found = np.zeros(len(catalog.ids))
    weights = query.title_weights | dict(query.details)
    is_source = catalog.roles[catalog.files] == Role.SOURCE

    @functools.cache
    def texts_of(place: int) -> tuple[str, str]:
        (chunk,) = snapshot.chunks(catalog.ids[[place]])
        return chunk.text, f" {' '.join(_WORD.findall(chunk.text.lower()))} "

    for quote in query.quotes:
        parts = (part for word in terms.WORD.findall(quote) for part in terms.parts_of(word))
        # Only terms that were looked up already, which keeps this cheap.
        known = [term for term in dict.fromkeys(map(terms.stem, parts)) if term in weights]
        shares = np.zeros(len(catalog.ids))
        for term in known[:_TERMS_PER_QUOTE]:
            shares[snapshot.postings(term).chunks] += lexical.rarity(snapshot, term)
        places = np.flatnonzero(shares > shares.max() / 2)
        order = np.lexsort((catalog.keys[places], ~is_source[places], -shares[places]))
        places = places[order[:_READ_PER_QUOTE]]
        held = np.array([_held(quote, *texts_of(place)) for place in places.tolist()])
        if held.any():
            strengths = held * held / held.sum() * min(shares.max() / tuning.RARE_QUOTE, 1)
            found[places] += (1 - found[places]) * strengths
    return found


def _held(quote: str, text: str, spaced: str) -> float:
    """From 0 to 1: how much of the quote stands in the text, word for word.

    `spaced` has the text's words in lower case, between spaces.
    """
    words = _WORD.findall(quote.lower())
    if len(words) < _RUN_WORDS:
        return float(quote.lstrip("-") in text)
    runs = [" ".join(words[at : at + _RUN_WORDS]) for at in range(len(words) - _RUN_WORDS + 1)]
    return min(sum(f" {run} " in spaced for run in runs) / min(len(runs), _RUN_WORDS), 1)
