"""How much embedding a tree has had, and whether it gets more. Light to import.

`embedding.hf` holds a JSON object: `format`, and `models`, which has the fields of a `Ledger` for
each model's fingerprint. The model that was used last comes last.
"""

import contextlib
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from hayfork.system.settings import Settings
from hayfork.system.storage import lock_holder, publish

FORMAT_VERSION = 1
_FILE_NAME = "embedding.hf"
_WRITING = threading.Lock()
BUILDER = "`hayfork index --semantic`"
PAUSED = "embedding is paused; `hayfork model resume` continues it"


@dataclass(frozen=True, slots=True)
class Ledger:
    """Of one tree and one model. What `hayfork index --semantic` does is not charged."""

    model: str = ""
    spent_seconds: float = 0.0  # of CPU time
    made: int = 0  # the vectors made in that time
    embedded: int = 0  # of the tree's chunks, when last counted
    chunks: int = 0
    wants_segments: bool = False  # someone has asked for the `quality` profile

    @property
    def seconds_per_chunk(self) -> float:
        return self.spent_seconds / self.made if self.made else 0.0

    def seconds_left(self, settings: Settings) -> float:
        return max(60 * settings.embed_minutes - self.spent_seconds, 0)

    def hold(self, settings: Settings) -> str:
        """Why automatic embedding has stopped. Empty if it may go on."""
        if settings.embed_paused:
            return PAUSED
        # With less, one more batch would pass the limit.
        if self.seconds_left(settings) <= self.seconds_per_chunk:
            return (
                f"the tree has used its {settings.embed_minutes} CPU-minute(s) of embedding; "
                "run `hayfork index --semantic` to embed the rest, or raise embed_minutes"
            )
        return ""

    def affordable(self, settings: Settings, chunks: int) -> int:
        """How many of so many chunks may be embedded now."""
        if self.hold(settings):
            return 0
        if not self.seconds_per_chunk:
            return chunks
        return min(chunks, int(self.seconds_left(settings) / self.seconds_per_chunk))


class _Ledgers(msgspec.Struct):
    format: int
    models: dict[str, Ledger]


class EmbeddingBudget:
    """The ledger on disk, which every process that embeds for the tree adds to."""

    def __init__(self, folder: Path, fingerprint: str, model: str) -> None:
        self._folder, self._fingerprint = folder, fingerprint
        self._unsaved = Ledger(model)  # so that a full disk does not lift the limit

    def ledger(self) -> Ledger:
        stored = _read(self._folder).get(self._fingerprint, self._unsaved)
        return max(stored, self._unsaved, key=lambda one: (one.spent_seconds, one.wants_segments))

    def record(self, embedded: int, chunks: int, seconds: float = 0, made: int = 0) -> None:
        with _WRITING:
            old = self.ledger()
            spent, made = old.spent_seconds + seconds, old.made + made
            self._save(
                replace(old, spent_seconds=spent, made=made, embedded=embedded, chunks=chunks)
            )

    def want_segments(self) -> None:
        with _WRITING:
            if not (old := self.ledger()).wants_segments:
                self._save(replace(old, wants_segments=True))

    def _save(self, new: Ledger) -> None:
        ledgers = _read(self._folder)
        if list(ledgers.items())[-1:] == [(self._fingerprint, new)]:
            return
        ledgers.pop(self._fingerprint, None)
        stored = _Ledgers(FORMAT_VERSION, ledgers | {self._fingerprint: new})
        try:
            publish(self._folder / _FILE_NAME, [msgspec.json.encode(stored)])
            self._unsaved = Ledger(new.model)
        except OSError:
            self._unsaved = new


def builder_of(vectors_folder: Path) -> str:
    """The build that is under way, if any. A server takes the same lock, but only to save."""
    holder = lock_holder(vectors_folder) or ""
    return holder if holder.startswith(BUILDER) else ""


def latest_ledger(folder: Path) -> Ledger | None:
    return next(reversed(_read(folder).values()), None)


def _read(folder: Path) -> dict[str, Ledger]:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stored = msgspec.json.decode((folder / _FILE_NAME).read_bytes(), type=_Ledgers)
        if stored.format == FORMAT_VERSION:
            return stored.models
    return {}
