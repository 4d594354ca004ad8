"""The closer look: what speaks for each file of the shortlist, and for each place in its file."""

import numpy as np

from hayfork.semantic.ranking import neighbours, tuning
from hayfork.semantic.ranking.fusion import Mask, Scores, ranks_among, relative
from hayfork.semantic.ranking.lexical import damping
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.ranking.shortlist import Shortlist
from hayfork.semantic.roles import Role
from hayfork.semantic.store.structure import Kind
from hayfork.workspace.roles import is_side_code

_USUAL_QUANTILE = 0.25  # models differ in the cosines that they give to what is unrelated


def add_features(shortlist: Shortlist, query: ParsedQuery) -> None:
    shares = shortlist.survey.shares[shortlist.files]
    words, nearness = _add_words(shortlist, query, 1 - shares), _add_meaning(shortlist, shares)
    fit = words + (nearness - words) * shares[shortlist.owners]
    shortlist.is_match = fit + _add_pointers(shortlist, query) > 0
    _add_code(shortlist, query, fit)
    _add_kinds(shortlist)
    neighbours.add_links(shortlist, fit)
    neighbours.add_namesakes(shortlist)
    if query.details:
        neighbours.add_fixture_paths(shortlist)
        neighbours.add_entry_points(shortlist)


def _add_words(shortlist: Shortlist, query: ParsedQuery, shares: Scores) -> Scores:
    """Returns how well each place's words fit, where the best has 1."""
    survey, catalog, files = shortlist.survey, shortlist.snapshot.catalog, shortlist.files
    words, functions, count = survey.words, shortlist.functions, len(shortlist.places)
    numbers = np.full(len(catalog.ids), -1)
    numbers[shortlist.places] = np.arange(count)
    in_places = words.in_chunks.within(numbers)
    in_functions, in_files = in_places.within(functions), words.in_symbols.within(catalog.files)
    lengths = damping(np.bincount(functions, catalog.lengths[shortlist.places]), *tuning.FUNCTION)
    owners = shortlist.owners[np.diff(functions, prepend=-1) > 0]
    rarities = words.chunk_rarities

    # Each has a row for the title and one for the whole text.
    chunks, folders = survey.chunk_words[:, shortlist.places], survey.folder_words[:, files]
    whole = shortlist.relative(words.scores(in_functions, rarities, lengths)[:, functions])
    telling = words.scores(in_functions, rarities, lengths, in_functions.rarities_within(owners))
    telling = shortlist.relative(telling[:, functions])
    symbol = words.scores(words.in_symbols.within(numbers), rarities, np.zeros(count))
    symbol = shortlist.relative(symbol)
    symbols = words.scores(in_files, words.file_rarities(in_files), np.ones(len(catalog.paths)))
    of_files = {
        "rank": _rank(shortlist, survey.by_words),
        "good chunks": survey.good_chunks[files],
        "title in the file": survey.file_words[0, files],
        "title in a chunk": shortlist.best(chunks[0]),
        "title in its symbols": relative(symbols[0, files], shortlist.leading),
        "title in its folders": folders[0],
        "all of the title in the file": words.coverage(words.in_files, len(catalog.paths))[files],
        "all of the title in a chunk": shortlist.best(words.coverage(in_places, count)),
        "text in the file": survey.file_words[1, files],
        "text in a function": shortlist.best(whole[1]),
        "text in a symbol": shortlist.best(symbol[1]),
        "text in its folders": folders[1],
    }
    of_places: dict[str, Scores] = {}
    for row, part in enumerate(["title", "text"]):
        of_places |= {
            f"{part} in its function": whole[row],
            f"{part} in few other functions": telling[row],
            f"{part} in its symbol": symbol[row],
        }
    _add_shared(shortlist, "lexical", of_files, of_places, shares)

    named, name_shares = survey.name_words[:, files], words.name_shares()[files]
    shortlist.of_files |= {
        "file name: in the title": relative(named[0], shortlist.leading),
        "file name: in the text": relative(named[1], shortlist.leading),
        "file name: most of the title": named[0] * name_shares / np.sqrt(len(query.terms) or 1),
        "file name: all of it": (name_shares == 1) * 1.0,
    }
    return shortlist.relative(chunks[0] + chunks[1])


def _add_meaning(shortlist: Shortlist, shares: Scores) -> Scores:
    """Returns how near each place is, where the nearest has 1."""
    survey, files = shortlist.survey, shortlist.snapshot.catalog.files
    near: Scores = _nearness(survey.cosines, survey.leading[files])[shortlist.places]
    of_files = {
        "rank": _rank(shortlist, survey.by_meaning),
        "the file": _nearness(survey.file_cosines, survey.leading)[shortlist.files],
        "a chunk": shortlist.best(near),
    }
    of_places = {"the chunk": near, "its function": shortlist.best_in_function(near)}
    _add_shared(shortlist, "semantic", of_files, of_places, shares)
    return near


def _nearness(cosines: Scores, among: Mask) -> Scores:
    known = cosines[~np.isnan(cosines)]
    usual = np.quantile(known, _USUAL_QUANTILE) if len(known) else 0
    return relative(np.nan_to_num(cosines - usual + 1e-6).clip(0), among) ** 2


def _rank(shortlist: Shortlist, scores: Scores) -> Scores:
    """1 for the best file, and 0 from the hundredth on."""
    own = scores[shortlist.files]
    ranks = ranks_among(own, scores[shortlist.survey.leading])
    return np.where(own > 0, np.maximum(1 - np.log10(1 + ranks) / 2, 0), 0)


def _add_shared(
    shortlist: Shortlist, signal: str, of_files: dict[str, Scores], of_places: dict[str, Scores],
    shares: Scores,
) -> None:  # fmt: skip
    """Words and meaning each get their share of a file's score."""
    shortlist.of_files |= {f"{signal}: {name}": each * shares for name, each in of_files.items()}
    shares = shares[shortlist.owners]
    shortlist.of_places |= {f"{signal}: {name}": each * shares for name, each in of_places.items()}


def _add_pointers(shortlist: Shortlist, query: ParsedQuery) -> Scores:
    """Returns their sum for each place."""
    pointers = {name: each[shortlist.places] for name, each in shortlist.survey.pointers.items()}
    total: Scores = np.sum(list(pointers.values()), axis=0)
    defined = pointers.pop("definition")
    if query.is_name:
        pointers["definition: of the question"] = defined
    else:
        pointers["definition: of a name in it"] = shortlist.best_in_function(defined)
        shortlist.of_files["definition: of many names"] = np.log1p(shortlist.total(defined))
    shortlist.of_places |= pointers
    shortlist.of_files |= {name: shortlist.best(each) for name, each in pointers.items()}
    return total


def _add_code(shortlist: Shortlist, query: ParsedQuery, fit: Scores) -> None:
    """Most questions are about code that runs, which is in functions and has branches."""
    kinds, branches = shortlist.structure.kinds, shortlist.structure.branches.astype(np.float64)
    ones = np.ones(len(kinds))
    shortlist.of_places["code: in a definition"] = (kinds == Kind.LOOSE) * -1.0
    shortlist.of_places["code: a short function"] = -np.log(shortlist.total_in_function(ones))
    if not query.is_about_behaviour:
        return
    is_function = np.isin(kinds, [Kind.FUNCTION, Kind.SAME_FUNCTION]) * 1.0
    shortlist.of_places |= {
        "code: a function": is_function,
        "code: no declaration": (kinds == Kind.DECLARATION) * -1.0,
        "code: branches": np.log1p(shortlist.total_in_function(branches)),
    }
    of_source = {
        "matching branches": shortlist.best(fit * np.minimum(branches, 2) / 2),
        "a matching function": shortlist.best(fit * is_function),
        "branches": np.log1p(shortlist.total(branches)),
        "branches throughout": shortlist.total(np.sign(branches)) / shortlist.total(ones),
    }
    # These compare source with source, and are neutral for any other file.
    is_source = shortlist.roles == Role.SOURCE
    for name, scores in of_source.items():
        usual = scores[is_source].mean() if is_source.any() else 0
        shortlist.of_files[f"code: {name}"] = (scores - usual) * is_source


def _add_kinds(shortlist: Shortlist) -> None:
    is_minor = ~shortlist.survey.is_major[shortlist.files]
    is_code = np.isin(shortlist.roles, [Role.FORWARDER, Role.LEGACY])
    is_side = (shortlist.roles == Role.SOURCE) & list(map(is_side_code, shortlist.paths))
    shortlist.of_files |= {
        "kind of file: not the source": (is_minor & ~is_code) * -1.0,
        "kind of file: re-export or legacy": (is_minor & is_code) * -1.0,
        "kind of file: tooling": is_side * -1.0,
    }
