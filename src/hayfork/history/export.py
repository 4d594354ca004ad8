"""A whole conversation as Markdown, JSON or HTML."""

import contextlib
import os
import re
import sys
from functools import partial

from hayfork.errors import HayforkError
from hayfork.history import wording
from hayfork.history.records import Conversation, as_json
from hayfork.history.store.location import store_path
from hayfork.history.store.opening import open_store

FORMATS = {"md": "markdown", "markdown": "markdown", "json": "json", "html": "html", "htm": "html"}


def export(conversation: Conversation, kind: str) -> str:
    match FORMATS.get(kind.lower()):
        case "markdown":
            return _markdown(conversation)
        case "json":
            return as_json(conversation, indent=2) + "\n"
        case "html":
            from hayfork.history.html_page import page

            return page(conversation)
    raise HayforkError(f"the format must be markdown, json or html, not {kind!r}")


def write_export(path: str, text: str) -> None:
    """Does not use `storage.publish`, since the user may name a pipe or a link."""
    try:
        if os.path.isfile(path) and _is_history(path):
            raise HayforkError(f"{path} stores conversation history; export to another file")
        with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
            if sys.platform != "win32" and os.path.isfile(path):
                with contextlib.suppress(OSError):  # not every file system has modes
                    os.fchmod(file.fileno(), 0o600)
            file.write(text.encode())
    except OSError as error:
        raise HayforkError(f"cannot write {path}: {error.strerror}") from error


def _is_history(path: str) -> bool:
    with open_store() as db:
        sources = [os.fsdecode(source) for (source,) in db.execute("SELECT path FROM sources")]
    kept = (each + ending for each in (store_path(), *sources) for ending in ("", "-wal"))
    return any(os.path.exists(each) and os.path.samefile(each, path) for each in kept)


def _markdown(conversation: Conversation) -> str:
    facts = "\n".join(
        f"- {name}: {value}" for name, value in wording.facts_of(conversation).items()
    )
    parts = [f"# {wording.heading_of(conversation)}", facts]
    for turn in conversation.turns:
        parts.append(f"## {wording.label_of(turn)}")
        for speaker, texts in wording.speeches_of(turn):
            parts += [f"**{speaker}**", *map(_closed, texts)]
        if turn.tools:
            parts.append(f"Tools: {wording.tools_of(turn)}")
        for verb, subjects in wording.actions_of(turn):
            parts += [f"{verb}:", _fenced("\n".join(subjects))]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _closed(text: str) -> str:
    """Close any code fence left open by a cut-off reply, or the rest of the file would be code."""
    opening = ""
    for fence, rest in re.findall(r"(?m)^ {0,3}(`{3,}(?!.*`)|~{3,})(.*)", text):
        if not opening:
            opening = fence
        elif fence.startswith(opening) and not rest.strip():
            opening = ""
    return f"{text}\n{opening}" if opening else text
