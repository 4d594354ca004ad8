"""The chunks that a question asks for outright: a name's definition, or the tree's overview."""

import numpy as np

from hayfork.semantic.ranking.fusion import Scores
from hayfork.semantic.ranking.query import Query
from hayfork.semantic.store import terms
from hayfork.semantic.store.snapshot import Searchable

_NOT_A_TYPE = 0.6
_OTHER_SPELLING = _OTHER_OWNER = 0.5
# A name with more definitions, such as `new`, is too common for reading them all to pay.
_MAX_READ, _ALWAYS_READ = 200, 20


def definitions(snapshot: Searchable, query: Query) -> Scores:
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


def overviews(snapshot: Searchable, query: Query) -> Scores:
    """For each chunk, from 0 to 1: whether it opens a README, and how near the root."""
    catalog = snapshot.catalog
    found = np.zeros(len(catalog.ids))
    if query.is_broad:
        places = snapshot.postings(terms.FILE_NAME + terms.stem("readme")).chunks
        found[places] = [1 / (1 + catalog.paths[file].count("/")) for file in catalog.files[places]]
    return found
