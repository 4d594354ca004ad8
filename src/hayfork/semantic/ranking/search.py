"""Rank a store's chunks for a question."""

import numpy as np

from hayfork.semantic.question import Hit, Question
from hayfork.semantic.ranking import rescoring
from hayfork.semantic.ranking.features import add_features
from hayfork.semantic.ranking.focus import Focuser
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.ranking.rescoring import Reranker
from hayfork.semantic.ranking.scoring import Scorer, Weights, fitted_weights, kind_of
from hayfork.semantic.ranking.shortlist import Shortlist
from hayfork.semantic.ranking.survey import Meaning, survey_of
from hayfork.semantic.store.snapshot import Searchable


def search(
    snapshot: Searchable, question: Question, query: ParsedQuery, meaning: Meaning | None = None,
    reranker: Reranker | None = None,
) -> list[Hit]:  # fmt: skip
    """Best first. Without `meaning`, every profile ranks by words."""
    shortlist = shortlist_of(snapshot, question, query, meaning)
    weights = fitted_weights()[kind_of(query)]
    return best_hits(shortlist, question, query, weights, meaning, reranker) if shortlist else []


def shortlist_of(
    snapshot: Searchable, question: Question, query: ParsedQuery, meaning: Meaning | None
) -> Shortlist | None:
    """None if nothing speaks for any file that the filters admit."""
    survey = survey_of(snapshot, question, query, meaning)
    if not survey or not survey.rough[survey.allowed].any():
        return None
    shortlist = Shortlist(snapshot, survey, survey.best_files(snapshot.catalog, question.limit))
    add_features(shortlist, query)
    return shortlist


def best_hits(
    shortlist: Shortlist, question: Question, query: ParsedQuery, weights: Weights,
    meaning: Meaning | None = None, reranker: Reranker | None = None,
) -> list[Hit]:  # fmt: skip
    snapshot, scorer = shortlist.snapshot, Scorer(shortlist, query, weights, question.limit)
    catalog, pool = snapshot.catalog, scorer.pool
    if meaning and question.profile == "quality":
        rescoring.add_late_interaction(pool, snapshot, query, meaning)
    if reranker:
        order = np.argsort(-pool.scores - scorer.repeats(), kind="stable")
        rescoring.add_reranker(pool, order, snapshot, query, reranker)
    better = scorer.better_in_file()
    pool.add("repeat", scorer.repeats(), lambda at: f"{better[at]} better in its file")
    pool.add("inner frame", scorer.lifts())

    shown = np.flatnonzero(better == 0) if question.one_per_file else np.arange(len(better))
    scores, files = pool.scores.tolist(), pool.files.tolist()
    # Ties go by path, since the order of storage depends on which files were edited last.
    best = sorted(shown.tolist(), key=lambda at: (-scores[at], catalog.paths[files[at]]))
    del best[question.limit :]
    focuser, frames, hits = Focuser(snapshot, query), shortlist.survey.references.frames, []
    for at, chunk in zip(best, snapshot.chunks(catalog.ids[pool.places[best]]), strict=True):
        focus = focuser.focus(chunk, frames.get(int(pool.places[at])))
        hit = Hit(
            chunk.path, chunk.start_line, chunk.end_line, chunk.text, catalog.languages[files[at]],
            focus.kind, focus.symbol, scores[at], focus.matches, pool.signals(at), focus.line,
            focus.column,
        )  # fmt: skip
        hits.append(hit)
    return hits
