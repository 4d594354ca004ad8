"""What is asked and what is answered. Light to import, and the same on both ends of a socket."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from hayfork.system.errors import HayforkError

Profile = Literal["lexical", "fast", "balanced", "quality"]
PROFILES: tuple[Profile, ...] = get_args(Profile)
MAX_LIMIT = 1000
MAX_QUERY_CHARS = 100_000
TOO_LONG = (
    f"the question has over {MAX_QUERY_CHARS:,} characters; shorten it, "
    "and keep its title and any traceback"
)


class NoFilesError(HayforkError):
    def __init__(self, path: Path, *, is_ignored: bool) -> None:
        super().__init__(
            f"there is nothing to search in {path}: it is empty, an ignore rule or the "
            "setting content_exclude covers it, or it holds only links, which are not followed"
        )
        self.path, self.is_ignored = path, is_ignored


def check_query(text: str) -> None:
    if not text.replace("\ufeff", "").strip():
        raise HayforkError('the question is empty; ask one, such as "where are retries handled"')
    if len(text.strip()) > MAX_QUERY_CHARS:
        raise HayforkError(TOO_LONG)


@dataclass(frozen=True, slots=True)
class Question:
    query: str
    paths: tuple[str, ...] = ()  # from the root; none means the whole tree
    profile: Profile = "balanced"
    limit: int = 10
    globs: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    include_tests: bool = False
    rerank: bool = False
    content_exclude: tuple[str, ...] = ()
    semantic_weight: float | None = None
    lexical_weight: float | None = None
    rule_folders: tuple[str, ...] = ()  # besides the root, `content_exclude` is read from these
    one_per_file: bool = False
    types: tuple[str, ...] = ()  # ripgrep's; `!` before one excludes it
    glob_prefix: str = ""  # the root's path, with a final slash, from where the globs start

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise HayforkError(f"the profile must be one of {', '.join(PROFILES)}")
        if not 1 <= self.limit <= MAX_LIMIT:
            raise HayforkError(f"the number of results must be from 1 to {MAX_LIMIT}")
        weights = [each for each in (self.semantic_weight, self.lexical_weight) if each is not None]
        if not all(0 <= weight <= 1 for weight in weights) or weights == [0, 0]:
            raise HayforkError("the weights must be numbers from 0 to 1, and not both 0")


@dataclass(frozen=True, slots=True)
class Signal:
    """One part of a hit's score. The parts add up to the score."""

    name: str
    amount: float
    detail: str


@dataclass(frozen=True, slots=True)
class Hit:
    path: str  # from the root of the tree
    start_line: int  # from 1
    end_line: int  # inclusive
    text: str
    language: str
    kind: str  # what `symbol` is, such as "function"; both may be empty
    symbol: str
    score: float  # comparable only within one answer
    matches: tuple[tuple[int, int], ...]  # the query's words, as slices of `text`
    signals: tuple[Signal, ...]
    line: int = 0  # of the best match, from 1. `symbol` is what this line lies in
    column: int = 0  # from 1, in bytes of UTF-8, as ripgrep counts


@dataclass(frozen=True, slots=True)
class Answer:
    root: str
    hits: tuple[Hit, ...]  # best first
    profile: Profile  # the one that was used: "lexical" while there are no vectors or no model
    reranked: bool
    chunks: int
    embedded: int  # how many of the chunks have vectors
    unread_files: int  # not searched, because a large tree is still being read
    notes: tuple[str, ...]  # whatever made the answer less than was asked for


@dataclass(frozen=True, slots=True)
class SemanticReport:
    files: int  # that have chunks
    left_out: int
    chunks: int
    embedded: int  # by this build; the rest were there already, or in the cache
    model: str
    index_bytes: int
    notes: tuple[str, ...] = ()  # such as chunks that the model refused
