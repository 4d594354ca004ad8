"""Which of a tree's files import which, and which of them its entry points lead to.

An import is matched to a file by the end of its path. That is a guess, which is enough to rank by.
"""

import os
import posixpath
import re

import numpy as np

from hayfork.semantic.ranking.fusion import Places
from hayfork.semantic.ranking.targets import longest_ending
from hayfork.semantic.roles import CODE_ROLES, INDEX_FILE
from hayfork.semantic.store.catalog import ChunkCatalog
from hayfork.semantic.store.snapshot import Searchable

_MAX_FOLLOWED = 3000  # files of code; in a larger tree it would take too long after each edit
_MAX_NAMESAKES = 50
# Languages that import each other's files.
_FAMILIES = {
    language: family
    for family in ("javascript typescript vue svelte astro", "c cpp objc", "java kotlin scala")
    for language in family.split()
}


def imported(snapshot: Searchable, files: Places) -> list[set[int]]:
    catalog, known = snapshot.catalog, snapshot.catalog.known_imports
    new = np.array([file for file in files.tolist() if file not in known], np.intp)
    for file, listed in zip(new.tolist(), snapshot.structures("imports", new), strict=True):
        modules = os.fsdecode(listed).split()
        known[file] = {_file_of(catalog, file, module) for module in modules} - {-1, file}
    return [known[file] for file in files.tolist()]


def reached_from_entries(snapshot: Searchable) -> set[int]:
    """An entry point is a file such as `index.ts` or `lib.rs` with no other in a folder above."""
    catalog = snapshot.catalog
    code = np.flatnonzero(np.isin(catalog.roles, CODE_ROLES)).tolist()
    if len(code) > _MAX_FOLLOWED:
        return set()
    indexes = [file for file in code if INDEX_FILE.search(catalog.paths[file])]
    homes = {file: catalog.paths[file].rpartition("/")[0] + "/" for file in indexes}
    tops = set(homes.values())
    new = {
        file
        for file, home in homes.items()
        if not any((home[: slash.end()] or "/") in tops for slash in re.finditer("^|/", home[:-1]))
        or home == "/"
    }
    reached: set[int] = set()
    while new:
        reached |= new
        new = set().union(*imported(snapshot, np.array(sorted(new)))) - reached
    return reached


def _file_of(catalog: ChunkCatalog, importer: int, module: str) -> int:
    """-1 if none fits. The last parts may be names inside the file."""
    own = catalog.paths[importer]
    if is_relative := module.startswith("."):
        module = posixpath.normpath(posixpath.join(posixpath.dirname(own), module))
    parts = module.lower().split("/")
    for end in range(len(parts), 0, -1):
        ending = "/".join(parts[max(end - 2, 0) : end])
        files = [
            file
            for file in catalog.files_by_stem.get(parts[end - 1], [])
            if ending in catalog.paths[file].lower() and _may_import(catalog, importer, file)
        ]
        if 0 < len(files) <= _MAX_NAMESAKES:
            best, shared = longest_ending(catalog, files, parts[:end])
            if shared >= (end if is_relative else min(end, 2)):
                return max(best, key=lambda file: _nearness(own, catalog.paths[file]))
    return -1


def _may_import(catalog: ChunkCatalog, importer: int, file: int) -> bool:
    own, other = catalog.languages[importer], catalog.languages[file]
    is_akin = _FAMILIES.get(own, own) == _FAMILIES.get(other, other)
    return is_akin and int(catalog.roles[file]) in CODE_ROLES


def _nearness(own: str, path: str) -> tuple[int, str]:
    return len(posixpath.commonpath([own, path])), path
