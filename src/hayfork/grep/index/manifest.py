"""The manifest: which segments make up the index, oldest first.

The file is one line of JSON, then a line with that line's checksum. Where two segments
hold the same path, the later one counts.

A segment that another worktree built has a file of stamps beside it. That holds the segment's
`files` array as it is for this tree, and an entry with no stamp does not count.
"""

import contextlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import xxhash

from hayfork.system.paths import MANIFEST_NAME, index_folder
from hayfork.system.storage import publish
from hayfork.workspace.roots import sibling_worktrees

# 1: first layout. 2: files of stamps. 3: no stamp is trusted for a file that was open for writing.
# 4: segments of format 5. From 6 it is the segments', so that old ones are not taken for damaged.
FORMAT_VERSION = 6
_MAX_BYTES = 16 << 20


class UnusableIndexError(Exception):
    """The message completes "the index ..."."""


@dataclass(frozen=True, slots=True)
class Manifest:
    root: str
    exclude: list[str]
    segments: dict[str, str]  # file name to checksum
    stamps: dict[str, str]  # a segment's name to the checksum of its file of stamps

    def write(self, folder: Path) -> None:
        body = json.dumps({"format": FORMAT_VERSION, **asdict(self)}).encode()
        publish(folder / MANIFEST_NAME, [b"%s\n%s\n" % (body, _checksum(body))])


def read_manifest(folder: Path) -> Manifest | None:
    """None if there is no manifest."""
    try:
        with (folder / MANIFEST_NAME).open("rb") as file:
            body, _, checksum = file.read(_MAX_BYTES).partition(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UnusableIndexError(f"cannot be read ({error.strerror})") from error
    if checksum != _checksum(body) + b"\n":
        raise UnusableIndexError("has a damaged manifest")
    fields = json.loads(body)
    if (version := fields["format"]) < FORMAT_VERSION:
        # Its segments are rebuilt. Its root and excludes still apply.
        return Manifest(fields["root"], fields["exclude"], {}, {})
    if version != FORMAT_VERSION:
        raise UnusableIndexError(f"has format {version}, and this Hayfork reads {FORMAT_VERSION}")
    return msgspec.convert(fields, Manifest)


def manifests_of_siblings(root: str) -> list[tuple[Path, Manifest]]:
    """The index folders of the repository's other worktrees, with their manifests."""
    found = []
    for sibling in sibling_worktrees(root):
        with contextlib.suppress(UnusableIndexError):
            if manifest := read_manifest(folder := Path(index_folder(sibling))):
                found.append((folder, manifest))
    return found


def _checksum(body: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(body).encode()
