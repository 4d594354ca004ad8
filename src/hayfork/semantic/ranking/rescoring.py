"""The models' second look at the best candidates."""

from collections.abc import Callable, Sequence

import numpy as np

from hayfork.semantic.ranking import lexical, tuning
from hayfork.semantic.ranking.fusion import Places, Pool, Scores, above_lowest, relative
from hayfork.semantic.ranking.query import ParsedQuery
from hayfork.semantic.ranking.survey import Meaning
from hayfork.semantic.store import terms
from hayfork.semantic.store.snapshot import Searchable

# Scores each text against the query, higher is better, on any scale.
Reranker = Callable[[str, Sequence[str]], Sequence[float]]

_RERANKED = 20


def add_late_interaction(
    pool: Pool, snapshot: Searchable, query: ParsedQuery, meaning: Meaning
) -> None:
    """Score each key word by the chunk's closest segment. Rarer words count for more."""
    cosines = meaning.segment_scores(snapshot.catalog.keys[pool.places]).astype(np.float64)
    words = [terms.stem(terms.fold(query.text[start:end])) for start, end in query.spans]
    rarities = np.array([lexical.rarity(snapshot, word) for word in words])
    # Half of a word's score comes from its best match among the file's candidates.
    in_files = np.full((len(snapshot.catalog.paths), len(words)), np.nan)
    np.fmax.at(in_files, pool.files, cosines)
    means = np.average((cosines + in_files[pool.files]) / 2, axis=1, weights=rarities)
    known = ~np.isnan(means)
    votes = _votes(means)
    if known.any() and not known.all():  # a chunk that has no segments yet keeps about its rank
        order = pool.scores[known].argsort()
        votes[~known] = np.interp(
            pool.scores[~known], pool.scores[known][order], np.sort(votes[known])
        )
    pool.add(
        "late interaction",
        tuning.LATE_INTERACTION * votes,
        lambda index: f"cosine {means[index]:.2f}" if known[index] else "no vectors yet",
    )


def add_reranker(
    pool: Pool, order: Places, snapshot: Searchable, query: ParsedQuery, reranker: Reranker
) -> None:
    """`order` is that of the pool so far."""
    best = order[:_RERANKED]
    chunks = snapshot.chunks(snapshot.catalog.ids[pool.places[best]])
    texts = [f"{chunk.path} {chunk.symbol}\n{chunk.text}" for chunk in chunks]
    scores = np.full(len(order), np.nan)
    scores[best] = reranker(query.typed, texts)
    pool.add("reranker", tuning.RERANKER * _votes(scores), lambda at: f"score {scores[at]:.2f}")


def _votes(scores: Scores) -> Scores:
    """From 0 to 1, whatever the scale of the scores."""
    known = np.isfinite(scores)
    return relative(above_lowest(scores, known), known)
