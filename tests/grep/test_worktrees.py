"""A worktree takes its index from another's, and neither can make the other wrong."""

import json
import os
import random

import pytest
import xxhash
from grep.worktrees import Repository, shared_segments
from workspace import HAYFORK, HFGREP, PYTHON_HFGREP, Workspace, wait_until

import hayfork
from hayfork.client.trees import KnownTrees
from hayfork.grep.index import manifest, segment
from hayfork.grep.index.manifest import read_manifest

AUTOSTART = {"HAYFORK_AUTOSTART": "1"}


@pytest.fixture
def repository(space):
    space.fill(200)
    space.write("needle.txt", "old needle\n")
    space.write("noise", random.Random(1).randbytes(200_000).replace(b"\0", b" "))
    space.write(".gitignore", ".worktrees\n")
    with Repository(space) as repository:
        repository.commit()
        space.age()
        hayfork.index(space.root)
        yield repository


def indexed(space):
    space.age()
    return hayfork.index(space.root)


def test_only_what_differs_is_indexed(repository):
    second = repository.add("second")
    changed = second.write("needle.txt", "new needle\n")  # of the same size, name and time
    original = (repository.main.root / "needle.txt").stat()
    os.utime(changed, ns=(original.st_atime_ns, original.st_mtime_ns))
    second.write("added.txt", "another needle\n")
    second.remove("filler/0/0.txt")
    report = indexed(second)
    assert (report.indexed, report.read, report.shared) == (203, 203, 201)
    assert shared_segments(second, repository.main)
    assert indexed(second).read == 0
    second.serve()
    assert second.found("new needle") == ["needle.txt"]
    assert second.found("old needle") == second.found("padding 0$") == []
    found = second.check("-n", "padding 19", route="direct")
    assert "ripgrep" not in found.explained["reason"]  # the stamps are this worktree's own


def test_line_endings_and_filters_make_a_file_differ(repository):
    main = repository.main
    main.write(".gitattributes", "needle.txt filter=shout\nfiller/1/* text\n")
    repository.commit()
    indexed(main)
    second = repository.add("second", "filter.shout.smudge=tr a-z A-Z", "core.eol=crlf")
    report = indexed(second)
    assert 0 < report.shared <= report.read - 30
    second.serve()
    assert second.found("OLD NEEDLE") == ["needle.txt"]
    assert len(second.found(r"padding \d+\s$")) == 29


def test_a_segment_that_mostly_differs_is_not_kept(repository):
    second = repository.add("second")
    for path in second.root.glob("filler/*/*"):
        path.write_text("other words\n")
    assert indexed(second).shared == 0
    assert not shared_segments(second, repository.main)


def test_a_server_is_not_disturbed_when_its_segments_are_shared_or_let_go(repository):
    main = repository.main
    main.serve()
    second = repository.add("second")
    assert indexed(second).shared
    assert main.found("needle") == ["needle.txt"]
    assert main.run(HAYFORK, "cache", "clear", second.root).returncode == 0
    assert main.found("needle") == ["needle.txt"]


def test_the_index_outlasts_the_one_it_came_from(repository):
    second = repository.add("second")
    indexed(second)
    assert second.run(HAYFORK, "cache", "clear", repository.main.root).returncode == 0
    assert indexed(second).read == 0
    assert indexed(repository.main).shared == 203


@pytest.mark.parametrize("keeps_time", [False, True])
def test_damage_to_a_shared_segment_is_noticed_by_each(repository, keeps_time):
    second = repository.add("second")
    indexed(second)
    second.serve()
    (segment,) = shared_segments(repository.main, second)
    before = segment.stat()
    with segment.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(before.st_size - file.tell()))
    if keeps_time:
        os.utime(segment, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert second.check("needle").stdout
    second.settle()
    assert second.found("needle") == ["needle.txt"]
    report = indexed(repository.main)
    assert "damaged" in report.notes[0]
    assert report.shared == 203


def test_a_damaged_sibling_is_not_used(repository):
    (segment,) = repository.main.segments()
    segment.write_bytes(segment.read_bytes()[:-4096] + b"\xff" * 4096)
    report = indexed(repository.add("second"))
    assert (report.indexed, report.shared) == (203, 0)


def test_damaged_stamps_are_made_again(repository):
    second = repository.add("second")
    indexed(second)
    (stamps,) = second.folder.glob("stamps-*")
    stamps.write_bytes(bytes(stamps.stat().st_size))
    assert "damaged" in indexed(second).notes[0]
    assert indexed(second).read == 0


@pytest.mark.parametrize("client", [(HFGREP,), PYTHON_HFGREP])
@pytest.mark.parametrize("place", ["second", "tree/.worktrees/second"])
def test_a_search_gives_a_new_worktree_its_index(repository, client, place):
    if ".worktrees" in place:
        repository.main.load()  # which ignores the worktree, and so cannot answer for it
    second = repository.add(place)
    assert second.run(*client, "-l", "needle", env=AUTOSTART).stdout == b"needle.txt\n"
    second.settle()
    assert shared_segments(second, repository.main)
    assert second.found("needle") == ["needle.txt"]


def test_a_repository_that_an_indexed_tree_ignores_gets_no_index(repository):
    repository.main.load()
    inner = Workspace(repository.main.root / ".worktrees/clone")
    inner.write("file", "needle\n")
    assert inner.check("needle", env=AUTOSTART, route="scan").stdout
    (verdict,) = wait_until(lambda: [*KnownTrees().verdicts.values()], "it is decided")
    assert verdict.outcome == "skipped_inside_index"
    assert not inner.folder.exists()


def test_a_worktree_that_was_passed_over_is_considered_again(repository):
    main, second = repository.main, repository.add("second")
    main.run(HAYFORK, "cache", "clear")

    def reason():
        return second.check("needle", env=AUTOSTART).explained["reason"]

    wait_until(lambda: "min_files" in reason(), "the worktree is found too small")
    main.index("--exclude", "noise")
    reason()
    assert second.settle().files == 203 - 1
    assert shared_segments(second, main)


def test_a_backend_gives_a_new_worktree_its_index(repository, monkeypatch):
    monkeypatch.setenv("HAYFORK_AUTOSTART", "1")
    second = repository.add("tree/.worktrees/second")
    with hayfork.Backend(second.root) as backend:
        status = backend.wait()
        assert (status.state, status.root) == ("ready", str(second.root))
    assert shared_segments(second, repository.main)


def test_the_cache_counts_shared_bytes_once(repository, monkeypatch):
    main, others = repository.main, [repository.add(f"other{number}") for number in range(3)]
    for other in others:
        indexed(other)
    for path in main.folder.parent.glob("*/*.hf"):
        os.utime(path, (1_000_000_000,) * 2)  # long unused
    segment_bytes = main.segments()[0].stat().st_size
    listed = json.loads(main.run(HAYFORK, "cache", "list", "--json").stdout)
    assert sorted(index["shared_bytes"] for index in listed) == [0, *[segment_bytes] * 3]
    assert segment_bytes < sum(index["size_bytes"] for index in listed) < 1.1 * segment_bytes
    monkeypatch.setenv("HAYFORK_MAX_CACHE", str(segment_bytes // 1_000_000 + 1))
    hayfork.index(main.root)
    assert all(other.segments() for other in others)


@pytest.mark.parametrize("version", [1, 2])
def test_an_index_of_an_earlier_format_is_rebuilt_with_its_exclusions(space, version):
    space.fill()
    space.write("vendor/needle", "needle\n")
    space.folder.mkdir(parents=True)
    old = space.folder / f"segment-{'0' * 16}.hf"
    old.write_bytes(b"HFSEGMNT\1\0\0\0")
    fields = {"root": str(space.root), "exclude": ["vendor"], "segments": {old.name: "0" * 16}}
    body = json.dumps({"format": version, **fields}).encode()
    checksum = xxhash.xxh3_64_hexdigest(body).encode()
    (space.folder / "manifest.hf").write_bytes(b"%s\n%s\n" % (body, checksum))
    assert space.check("needle", env=AUTOSTART).stdout
    assert space.settle().files == 40
    assert not old.exists()
    assert read_manifest(space.folder).exclude == ["vendor"]


def test_the_manifests_format_rises_with_the_segments_so_that_old_ones_are_not_called_damaged():
    assert manifest.FORMAT_VERSION >= segment.FORMAT_VERSION
