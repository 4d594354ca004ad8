"""What speaks for a file through others: the good files, tests and documents that lead to it."""

import posixpath
import re
from collections import Counter

import numpy as np

from hayfork.semantic.ranking.fusion import Mask, Scores
from hayfork.semantic.ranking.imports import imported, reached_from_entries
from hayfork.semantic.ranking.lexical import Words
from hayfork.semantic.ranking.links import import_links, name_links
from hayfork.semantic.ranking.shortlist import Shortlist
from hayfork.semantic.roles import CODE_ROLES, Role
from hayfork.semantic.store import terms

_GUIDES = {"tests": [Role.TEST], "docs": [Role.EXAMPLE, Role.DOCUMENT, Role.DATA]}
_TEST_AFFIX = re.compile(r"^tests?|(?:tests?|specs?|unittest)$")
_GOOD_FILES, _GOOD_CHUNKS, _PATH_TERMS = 10, 20, 25


def add_links(shortlist: Shortlist, fit: Scores) -> None:
    """`fit` is how well each place matches the question."""
    files, owners = shortlist.files, shortlist.owners
    is_code, is_test = np.isin(shortlist.roles, CODE_ROLES), shortlist.roles == Role.TEST
    rough = shortlist.survey.rough[files]
    between_chunks = name_links(shortlist.structure, is_code[owners])
    names = between_chunks.between(owners)
    imports = import_links(files, imported(shortlist.snapshot, files))
    good, tests = _good_files(shortlist, is_code), _good_files(shortlist, is_test)
    best_test = min((rough * is_test).max() / ((rough * shortlist.leading).max() or 1), 1)
    folders = np.unique(list(map(posixpath.dirname, shortlist.paths)), return_inverse=True)[1]
    shortlist.of_files |= {
        "links: used by good files": names.used_by(good),
        "links: uses good files": names.using(good),
        "links: imported by good files": imports.used_by(good),
        "links: beside good files": np.log1p(np.bincount(folders, good)[folders] - good),
        "tests: imported by good ones": imports.used_by(tests) * best_test,
    }
    good = _leaders(fit * (rough * is_code)[owners], _GOOD_CHUNKS) ** 2
    shortlist.of_places |= {
        "links: used by good chunks": shortlist.best_in_function(between_chunks.used_by(good)),
        "links: uses good chunks": between_chunks.using(good),
    }


def add_namesakes(shortlist: Shortlist) -> None:
    """`test_cart.py` and `cart.md` speak for `cart.py`."""
    names = (terms.whole_name(terms.file_name(path)) for path in shortlist.paths)
    subjects = np.unique([_TEST_AFFIX.sub("", name) for name in names], return_inverse=True)[1]
    for signal, roles in _GUIDES.items():
        best = np.zeros(len(subjects))
        np.maximum.at(best, subjects, _good_files(shortlist, np.isin(shortlist.roles, roles)))
        is_source = shortlist.roles == Role.SOURCE
        shortlist.of_files[f"{signal}: named alike"] = np.sqrt(best[subjects]) * is_source


def add_fixture_paths(shortlist: Shortlist) -> None:
    """A fixture that resembles a report's input is often filed under the name of its handler."""
    snapshot, files, is_source = shortlist.snapshot, shortlist.files, shortlist.roles == Role.SOURCE
    name_lengths = np.sqrt(np.maximum(snapshot.catalog.name_words[files], 1))
    for signal, roles in _GUIDES.items():
        good = _good_files(shortlist, np.isin(shortlist.roles, roles))
        counts: Counter[str] = Counter()
        for at in np.flatnonzero(good).tolist():
            own = {term[1:] for term in terms.path_terms(shortlist.paths[at]).split()}
            counts.update(dict.fromkeys(own, good[at] / good.sum()))
        common = sorted(counts, key=lambda term: (-counts[term], term))[:_PATH_TERMS]
        words = Words(
            snapshot, [{term: counts[term] for term in common}], shortlist.survey.is_major
        )
        # A word in the path of every test, such as "test", says nothing.
        words.weights *= words.path_rarities(np.isin(snapshot.catalog.roles, roles))
        found = {
            "name": words.of_paths(words.in_names)[0, files] / name_lengths,
            "folders": words.of_paths(words.in_folders)[0, files],
        }
        for where, scores in found.items():
            shortlist.of_files[f"{signal}: paths in its {where}"] = np.log1p(4 * scores) * is_source


def add_entry_points(shortlist: Shortlist) -> None:
    """Code that they do not lead to counts for less, the more of the rest they do lead to."""
    reached = reached_from_entries(shortlist.snapshot)
    share = len(reached) / (np.isin(shortlist.snapshot.catalog.roles, CODE_ROLES).sum() or 1)
    is_apart = np.isin(shortlist.roles, CODE_ROLES) & ~np.isin(shortlist.files, list(reached))
    shortlist.of_files["links: from an entry point"] = is_apart * -share


def _good_files(shortlist: Shortlist, among: Mask) -> Scores:
    return _leaders(shortlist.survey.rough[shortlist.files] * among, _GOOD_FILES) ** 4


def _leaders(scores: Scores, count: int) -> Scores:
    """The best, divided by the very best. The rest become 0."""
    least = np.sort(scores)[-count:][0]
    return np.where(scores >= least, scores, 0) / (float(scores.max()) or 1)
