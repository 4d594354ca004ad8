"""Labelled questions from a project's commits.

A commit's message is the question, and the functions that it changed are the labels. All are asked
of one tree that is older than the commits, so no answer holds the change itself.
"""

import functools
import json
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ranking.packages import check_out, clone_of
from hayfork.semantic.chunking.chunker import chunk_file
from hayfork.semantic.chunking.records import ChunkSymbol
from hayfork.syntax.languages import CODE, language_of
from hayfork.syntax.nodes import FUNCTION_KINDS
from hayfork.workspace.roles import is_side_code, is_test

_PROJECTS = Path(__file__).with_name("projects.json")  # each one's tree, as a commit
_COMMITS_READ, _QUESTIONS = 1500, 80
_MAX_FILES, _MIN_WORDS, _MAX_EXAMPLE_LINES = 4, 4, 25
_CHORE = re.compile(
    r"(?i)^\W*(?:chore|docs?|style|refactor|tests?|ci|build|release|revert|bump|perf|types?)\b"
    r"|\b(?:typos?|clippy|lint|clean ?up|rename|refactor|unused|comments?|upgrade|review)\b"
)
# `fix(parser):` and `net/http:` name a folder, which someone who reports a fault does not know.
_SCOPE = re.compile(r"^(?:\[.*?\] *|[\w/, .-]+(?:\(.*?\))?!?: +)|\((?:\w+ )?#\d+\)")
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by:|(?:fix|close|resolve|ref)\w*:? \S*\d+|\* ).*\n?")
_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? ")


def commit_questions(purpose: str, corpora: Path, clones: Path | None) -> Path:
    """The folder of those for "fitting" or for "checking". They are made once."""
    queries = corpora / f"commits-{purpose}"
    queries.mkdir(parents=True, exist_ok=True)
    for package, base in json.loads(_PROJECTS.read_bytes())[purpose].items():
        name = package.replace("/", "+")
        if not (file := queries / f"{name}.json").exists():
            corpus = {"registry": "git", "package": package, "version": "git", "root": "."}
            root = clone_of(package, clones, corpora / f"{name}-git")
            check_out(base, root)
            found = list(_questions(root, base))
            file.write_text(json.dumps({"corpus": corpus, "queries": found}, indent=1))
    return queries


def _git(root: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    return done.stdout.decode(errors="replace")


def _questions(root: Path, base: str) -> Iterator[dict]:
    later = _git(root, "rev-list", "--no-merges", "--reverse", f"{base}..origin/HEAD").split()
    form = "--format=%x01%H%x00%s%x00%b%x00"
    log = _git(root, "show", "--no-renames", "--name-only", form, *later[:_COMMITS_READ])
    entries, titles = log.split("\x01")[1:], set()
    random.Random(0).shuffle(entries)
    for entry in entries:
        commit, subject, body, listed = entry.split("\0")
        title, paths = _SCOPE.sub("", subject).strip(), listed.split()
        changed = [path for path in paths if language_of(path) in CODE and not is_side_code(path)]
        is_telling = len(title.split()) >= _MIN_WORDS and not _CHORE.search(subject)
        is_known = all((root / path).is_file() for path in changed)
        if not (is_telling and is_known and 0 < len(changed) <= _MAX_FILES) or title in titles:
            continue
        details = [_TRAILER.sub("", body).strip(), _example(root, commit, paths)]
        yield {
            "query": "\n\n".join(filter(None, [title, *details])),
            "category": "commit, tested" if details[1] else "commit",
            "relevant": changed,
            "places": [place for path in changed for place in _places(root, commit, path)],
            "commit": base,
        }
        titles.add(title)
        if len(titles) == _QUESTIONS:
            return


def _example(root: Path, commit: str, paths: list[str]) -> str:
    """What it adds to its first test, which stands in for the example in a bug report."""
    for path in filter(is_test, paths):
        lines = _git(root, "show", "--format=", "-U0", commit, "--", path).splitlines()
        if added := [line[1:200] for line in lines if re.match(r"\+(?!\+\+ )", line)]:
            return "\n".join(["```", *added[:_MAX_EXAMPLE_LINES], "```"])
    return ""


def _places(root: Path, commit: str, path: str) -> list[str]:
    """Where the functions that it changed stand in the checked-out tree."""
    before = _functions(path, _git(root, "show", f"{commit}^:{path}"))
    names = set()
    for start, count in _HUNK.findall(_git(root, "show", "--format=", "-U0", commit, "--", path)):
        first, last = int(start), int(start) + max(int(count or 1) - 1, 0)
        around = [each for each in before if each.first_line <= last and first <= each.last_line]
        names.update(each.name for each in around[-1:])
    now = _functions(path, (root / path).read_text(errors="replace")) if names else []
    return [f"{path}:{each.first_line}-{each.last_line}" for each in now if each.name in names]


@functools.lru_cache(maxsize=200)
def _functions(path: str, text: str) -> list[ChunkSymbol]:
    chunks = chunk_file(path, text, language_of(path))
    return sorted({each for one in chunks for each in one.symbols if each.kind in FUNCTION_KINDS})
