"""Measure the ranking against labelled queries, or fit its weights to them.

docs/internals/benchmark-methods.md describes the query files.
"""

import argparse
import sys
from pathlib import Path
from typing import get_args

from benchmarks.ranking.commits import commit_questions
from benchmarks.ranking.fitting import fit, write_weights
from benchmarks.ranking.packages import fetch_missing
from benchmarks.ranking.quality import Case, load_cases, measure_profiles, measure_signals
from benchmarks.ranking.together import measure_together
from benchmarks.timing import BenchmarkError
from hayfork.semantic.question import Profile
from hayfork.system.errors import HayforkError

_HERE = Path(__file__).parent
_COMMANDS = {
    "fit": "write the weights, from our own examples and the tuning half of each `--queries`",
    "commits": "as `profiles`, on the commits of projects that the fitting leaves out",
    "profiles": "each profile's NDCG@10 and Place@10, by half, category and repository",
    "signals": "what each signal adds when all the others are on",
    "together": "NDCG@10 over all the packages at once, with an index each and with one for all",
}
_EXAMPLES = """examples:
  python -m benchmarks.ranking profiles ~/corpora
  python -m benchmarks.ranking signals ~/corpora --queries ~/queries --profile lexical
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.ranking",
        description=__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("command", choices=_COMMANDS, help="; ".join(map(": ".join, _COMMANDS.items())))
    add("corpora", type=Path, help="holds NAME-VERSION for each package; npm and PyPI are fetched")
    add("--queries", type=Path, action="append", default=[], help="a folder; `fit` takes several")
    add("--clones", type=Path, help="holds OWNER+NAME for each Git repository")
    add("--profile", action="append", choices=get_args(Profile), help="only this; repeatable")
    add("--rerank", action="store_true", help="with `profiles`: also balanced with the reranker")
    return parser


def main() -> None:
    options = _parser().parse_args()
    profiles, corpora = options.profile or list(get_args(Profile)), options.corpora.resolve()

    def cases_in(folder: Path) -> list[Case]:
        fetch_missing(folder, corpora, options.clones)
        return load_cases(folder, corpora)

    if options.command == "fit":
        commits = commit_questions("fitting", corpora, options.clones)
        own = [_HERE / "queries", _HERE / "how/fitting", commits]
        others = [case for folder in options.queries for case in cases_in(folder)]
        cases = [case for folder in own for case in cases_in(folder)]
        return write_weights(fit(cases + [case for case in others if case.half == "tuning"]))
    folder = options.queries[-1] if options.queries else _HERE / "queries"
    if options.command == "commits":
        folder = commit_questions("checking", corpora, options.clones)
    if options.command == "together":
        fetch_missing(folder, corpora)
        rows = measure_together(folder, corpora, profiles)
    elif options.command == "signals":
        rows = measure_signals(cases_in(folder), profiles)
    else:
        rows = measure_profiles(cases_in(folder), profiles, options.rerank)
    for name, figures in rows:
        print(name, *(f"\n  {group:<20}{figure}" for group, figure in figures.items()))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, HayforkError) as error:
        sys.exit(str(error))
