"""Merging the turns that a source yields into a stored session, losing and repeating nothing.

Sources are rewritten, cut short, migrated and moved, and few keep their records' ids through
that. So a turn is recognised by its prompt and its time, and stored text is never dropped.
"""

import json
import sqlite3
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from hayfork.history.records import Decision
from hayfork.history.store import actions
from hayfork.history.store.actions import Action
from hayfork.history.store.texts import Text, TextWriter, digest_of, load_text


@dataclass(slots=True)
class Draft:
    """A turn as far as it has been read."""

    slot: int
    parent: int | None
    opening: bytes
    time: int | None
    prompt: str
    replies: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    turn: int | None = None  # its row, once it has one
    decisions: list[Decision] = field(default_factory=list)
    # Since it was last stored.
    done: list[Action] = field(default_factory=list)
    undone: list[Action] = field(default_factory=list)
    # For turns whose boundaries were different in format 1; see `Transcript.recovered_prompt`.
    is_recovered: bool = False
    is_complete: bool = False  # any further replies in the stored turn belong to the next
    injected: str = ""  # what is stored as its prompt, and is not the user's

    def decide(self, decision: Decision) -> None:
        self.decisions = _with_decisions(self.decisions, [decision])


class _Stored(NamedTuple):
    turn: int
    time: int | None
    digest: bytes


class SessionMerger:
    def __init__(self, db: sqlite3.Connection, texts: TextWriter, session: int, feed: int) -> None:
        self._db, self._texts, self.session = db, texts, session
        self.added = 0
        (self.turns,) = db.execute("SELECT turns FROM sessions WHERE id = ?", (session,)).fetchone()
        # The stored turns that this feed has not yielded, by their prompts.
        self._unclaimed: defaultdict[bytes, deque[_Stored]] = defaultdict(deque)
        if self.turns > db.execute("SELECT slots FROM feeds WHERE id = ?", (feed,)).fetchone()[0]:
            rows = db.execute(
                "SELECT opening, turns.id, time, digest FROM turns JOIN texts ON texts.id = text "
                "WHERE session = ? AND turns.id NOT IN (SELECT turn FROM slots WHERE feed = ?) "
                "ORDER BY number",
                (session, feed),
            )
            for opening, *stored in rows:
                self._unclaimed[opening].append(_Stored(*stored))

    def keep(self, draft: Draft, moment: int) -> int:
        """Returns the turn's row. `moment` stands in for a time that the source does not give."""
        text = Text(draft.prompt, draft.replies, [], draft.decisions)
        if turn := draft.turn or self._claim(draft, text):
            self._revise(turn, text, draft)
        else:
            turn = self._add(text, draft, moment)
        actions.record(self._db, turn, draft.done, draft.undone)
        return turn

    def has_unclaimed(self, opening: bytes, time: int | None) -> bool:
        return any(each.time == time for each in self._unclaimed.get(opening, ()))

    def _add(self, text: Text, draft: Draft, moment: int) -> int:
        self.turns += 1
        self.added += 1
        added = self._db.execute(
            "INSERT INTO turns (session, number, text, opening, time, moment, tools) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                self.session, self.turns, self._texts.keep(text), draft.opening, draft.time,
                draft.time or moment, json.dumps(draft.tools),
            ),
        )  # fmt: skip
        assert added.lastrowid
        return added.lastrowid

    def finish(self) -> None:
        """At the end of a source: mark as removed the turns that no source has any more."""
        self._db.execute("DELETE FROM older_sessions WHERE session = ?", (self.session,))
        if any(self._unclaimed.values()):
            self._db.execute(
                "UPDATE turns SET removed = 1 WHERE session = ? AND NOT removed AND id NOT IN "
                "(SELECT turn FROM feeds JOIN slots ON feed = feeds.id WHERE session = ?)",
                (self.session, self.session),
            )

    def _claim(self, draft: Draft, text: Text) -> int | None:
        match = None
        if candidates := self._unclaimed.get(draft.opening):
            timed = candidates if draft.time else ()
            digests = (text.digest, text._replace(decisions=[]).digest)
            match = (
                next((each for each in timed if each.time == draft.time), None)
                or next((each for each in candidates if each.digest in digests), None)
                or next((each for each in candidates if not (each.time and draft.time)), None)
            )
        if match is None and draft.is_recovered and draft.slot == 0:
            # Format 1 began such a session with a turn that had no prompt.
            candidates = self._unclaimed[digest_of("")]
            match = next((e for e in candidates if (e.time or 0) >= (draft.time or 0)), None)
        if match is None or not candidates:
            return None
        candidates.remove(match)
        self._db.execute(
            "UPDATE turns SET abandoned = 0, removed = 0 WHERE id = ? AND (abandoned OR removed)",
            (match.turn,),
        )
        return match.turn

    def _revise(self, turn: int, text: Text, draft: Draft) -> None:
        row = self._db.execute("SELECT text, tools, time FROM turns WHERE id = ?", (turn,))
        old_id, old_tools, old_time = row.fetchone()
        new_id = self._texts.keep(_merged(load_text(self._db, old_id), text, draft))
        used = [] if draft.is_complete else json.loads(old_tools)
        tools = json.dumps(max(used, draft.tools, key=len))
        time = old_time or draft.time
        if (new_id, tools, time) != (old_id, old_tools, old_time):
            self._db.execute(
                "UPDATE turns SET text = ?, tools = ?, time = ?, moment = coalesce(?, moment) "
                "WHERE id = ?",
                (new_id, tools, time, time, turn),
            )
            self._texts.release(old_id)


def _merged(old: Text, new: Text, draft: Draft) -> Text:
    decisions = _with_decisions(old.decisions, new.decisions)
    if old.prompt == draft.injected:
        old = old._replace(prompt=new.prompt)
    is_behind = not draft.is_complete and _is_start_of(new.replies, old.replies)
    if old.prompt == new.prompt and is_behind:
        return old._replace(decisions=decisions)
    said = {new.prompt, *new.replies}
    gone = (text for text in (*old.superseded, old.prompt, *old.replies) if text not in said)
    # A reply that was still streaming has only grown.
    lost = [text for text in gone if not any(now.startswith(text) for now in said)]
    return new._replace(superseded=lost, decisions=decisions)


def _with_decisions(known: list[Decision], more: list[Decision]) -> list[Decision]:
    """An answered question takes the place of the open one. Nothing else is dropped."""

    def is_open(decision: Decision) -> bool:
        return decision.kind in ("question", "plan") and not decision.answer

    merged = list(known)
    for decision in more:
        same = [at for at, each in enumerate(merged) if each.question == decision.question]
        if decision in merged or (same and is_open(decision)):
            continue
        if same and is_open(merged[same[0]]):
            merged[same[0]] = decision
        else:
            merged.append(decision)
    return merged


def _is_start_of(replies: list[str], whole: list[str]) -> bool:
    last = len(replies) - 1
    return last < 0 or (
        last < len(whole)
        and replies[:last] == whole[:last]
        and whole[last].startswith(replies[last])
    )
