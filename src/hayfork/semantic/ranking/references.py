"""The places that a question points at: the frames of its tracebacks, and the paths in it."""

import posixpath
import re
from dataclasses import dataclass

import numpy as np

from hayfork.semantic.ranking import tuning
from hayfork.semantic.ranking.fusion import Scores
from hayfork.semantic.ranking.query import Query
from hayfork.semantic.ranking.tracebacks import Frame
from hayfork.semantic.store import terms
from hayfork.semantic.store.catalog import Catalog
from hayfork.semantic.store.snapshot import Searchable

_MAX_NAMESAKES = 5
_ONLY_ITS_NAME = 0.5  # the weight of a file of the right name in another folder
_OTHER_LINE = 0.7  # the weight of the function's other chunks, as lines move between versions
_DEPENDENCY = re.compile(r"/(?:(?:site|dist)-packages|node_modules)/(.+)")


@dataclass(frozen=True, slots=True)
class References:
    """Scores are for each chunk, from 0 to 1."""

    traceback: Scores
    paths: Scores
    frames: dict[int, Frame]  # the first that points at each chunk, by the chunk's place


def find_references(snapshot: Searchable, query: Query) -> References:
    catalog = snapshot.catalog
    pointing: dict[int, Frame] = {}

    def score(frames: tuple[Frame, ...], fading: float) -> Scores:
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
                for place in inside:
                    pointing.setdefault(place, frame)
            depth += bool(located)  # frames of other projects do not count
        scores: Scores = tuning.POINTED_CHUNK * chunks
        return scores + (1 - tuning.POINTED_CHUNK) * files[catalog.files]

    return References(score(query.frames, tuning.OUTER_FRAMES), score(query.files, 0), pointing)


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


def _files_named(catalog: Catalog, written: str) -> tuple[list[int], float]:
    """Those whose paths end most like a path, or like a module such as `shop.cart.Cart`."""
    is_installed = _DEPENDENCY.search(written)
    path = is_installed[1] if is_installed else written
    extension = posixpath.splitext(path)[1]
    files = catalog.files_by_stem.get(terms.file_name(path).lower(), [])
    files = [file for file in files if _same_kind(catalog.paths[file], extension)]
    if extension and files:
        best, shared = _longest_ending(catalog, files, _folders_and_name(path))
        is_whole = shared in (
            len(_folders_and_name(each)) for each in (path, catalog.paths[best[0]])
        )
        return best, 1.0 if shared > 1 or (is_whole and not is_installed) else _ONLY_ITS_NAME
    parts = re.split(r"[./]", path.lower())
    for end in range(len(parts), 1, -1):
        if files := catalog.files_by_stem.get(parts[end - 1], []):
            best, shared = _longest_ending(catalog, files, parts[:end])
            if shared > 1:
                return best, tuning.MODULE
    return [], 0.0


def _same_kind(path: str, extension: str) -> bool:
    """A traceback often names the JavaScript that TypeScript was compiled to."""
    return path.endswith(extension) or (extension == ".js" and path.endswith((".ts", ".tsx")))


def _folders_and_name(path: str) -> list[str]:
    *folders, name = posixpath.splitext(path.lower())[0].split("/")
    return [*folders, name] if name == terms.file_name(path).lower() else folders


def _longest_ending(catalog: Catalog, files: list[int], parts: list[str]) -> tuple[list[int], int]:
    def shared(file: int) -> int:
        own = _folders_and_name(catalog.paths[file])
        pairs = list(zip(reversed(own), reversed(parts), strict=False))
        return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))

    counts = list(map(shared, files))
    most = max(counts)
    return [file for file, count in zip(files, counts, strict=True) if count == most], most
