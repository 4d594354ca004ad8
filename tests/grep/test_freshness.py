"""A change that finished before a search began is in that search's answer."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from workspace import wait_until

import hayfork
from hayfork.api.grep import locate
from hayfork.grep.index.builder import SegmentBuilder
from hayfork.grep.live.rules import rules_above
from hayfork.grep.live.tree import Tree
from hayfork.grep.live.writer import Writer
from hayfork.system.watchers.events import WatchError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


def expect(space, *names, args=()):
    """Right at once, and still right when the index has absorbed the change."""
    assert space.found("beacon", *args) == sorted(names)
    space.settle()
    assert space.found("beacon", *args) == sorted(names)


def watch_count(space):
    """How many folders are watched. Each has two watches."""
    folders = {path.stat().st_ino for path in (space.root, *space.root.rglob("*")) if path.is_dir()}
    with space.frozen():  # or a descriptor may close between being listed and being read
        descriptors = Path(f"/proc/{space.server.pid}/fdinfo").iterdir()
        text = "".join(path.read_text() for path in descriptors)
    inodes = re.findall(r"inotify wd:\w+ ino:(\w+)", text)
    return sum(int(inode, 16) in folders for inode in inodes) / 2


def test_edits_to_files(space, serve):
    plain = space.write("a/plain", "nothing here\n")
    space.write("a/gone", "beacon\n")
    serve()
    space.remove("a/gone")
    expect(space)
    before = plain.stat()
    plain.write_text("beacon here!\n")
    os.utime(plain, ns=(before.st_atime_ns, before.st_mtime_ns))
    expect(space, "a/plain")
    space.write("a/.draft", "saved over\n").replace(plain)
    expect(space)
    with plain.open("ab", buffering=0) as unclosed:
        unclosed.write(b"beacon\n")
        expect(space, "a/plain")
    plain.write_bytes(b"\0beacon\n")
    expect(space)
    plain.write_bytes("beacon\n".encode("utf-16"))
    expect(space, "a/plain")
    plain.unlink()
    plain.symlink_to(space.write("../outside", "beacon\n"))
    expect(space)
    plain.unlink()
    space.write("a/plain/inner", "beacon\n")
    expect(space, "a/plain/inner")


def test_moves_of_folders(space, serve):
    space.write("one/x/file", "beacon\n")
    space.write("two/x/file", "nobody\n")
    (space.root / "empty/inner").mkdir(parents=True)
    serve()
    for old, new in [("one", "spare"), ("two", "one"), ("spare", "two")]:
        (space.root / old).rename(space.root / new)
    expect(space, "two/x/file")
    space.write("one/x/file", "beacon\n")
    space.write("empty/inner/file", "beacon\n")
    (space.root / "two").rename(space.root / "../away")
    expect(space, "one/x/file", "empty/inner/file")
    space.remove("one")
    space.remove("empty")
    (space.root / "../away").rename(space.root / "back")
    space.write("back/x/later", "beacon\n")
    expect(space, "back/x/file", "back/x/later")


@pytest.mark.parametrize(
    "rules",
    [
        ".gitignore",
        "../.ignore",
        ".git/info/exclude",
        "pkg/.rgignore",
        "{XDG_CONFIG_HOME}/git/ignore",
    ],
)
def test_ignore_files(space, serve, rules):
    rules = rules.format(**space.env)
    space.write("pkg/sub/file", "beacon\n")
    serve()
    expect(space, "pkg/sub/file")
    space.write(rules, "sub/\n")
    expect(space)
    space.write("pkg/sub/more", "beacon\n")
    space.write(rules, "bus/\n")
    expect(space, "pkg/sub/file", "pkg/sub/more")


def test_rules_that_lie_further_afield(space, home):
    for name in ("by-config", "by-link", "by-flag", "worktree/by-common", "plain/by-parent"):
        space.write(name, "beacon\n")
    space.write("plain/keep", "beacon\n")
    space.write(".gitignore", "by-parent\n")
    (space.root / ".ignore").symlink_to(space.write("../linked", ""))
    private = space.write("../main/.git/worktrees/w/commondir", "../..\n").parent
    space.write("worktree/.git", f"gitdir: {private}\n")
    args = ["--ignore-file", str(space.write("../named", ""))]
    space.serve()
    left = ["by-config", "by-link", "by-flag", "worktree/by-common", "plain/keep"]
    expect(space, *left, args=args)
    (home / ".gitconfig").write_text("[core]\n\texcludesFile = ~/mine\n")
    expect(space, *left, args=args)
    for rules in (home / "mine", "../linked", "../named", "../main/.git/info/exclude"):
        space.write(rules, Path(left.pop(0)).name + "\n")
        expect(space, *left, args=args)
    (space.root / "plain/.git").mkdir()  # a repository of its own escapes the outer rules
    expect(space, "plain/keep", "plain/by-parent", args=args)


@pytest.mark.parametrize("is_repository", [True, False])
def test_an_empty_git_folder_above_matters_only_outside_a_repository(tmp_path, is_repository):
    own, outer = tmp_path / "tree/.git", tmp_path / ".git"
    (own if is_repository else own.parent).mkdir(parents=True)
    rules = [*rules_above(bytes(own.parent))]
    outer.mkdir()
    assert any(rule.changed() for rule in rules) != is_repository


def test_rules_of_a_repository_beyond_the_nearest(space):
    space.write("file", "beacon\n")
    space.write("other", "beacon\n")
    space.write("plain", "hay\n")
    space.write("../.gitignore", "other\n")
    (space.root / ".git").mkdir(exist_ok=True)
    space.serve()
    expect(space, "file", args=["--no-require-git"])
    space.write("../.git/info/exclude", "file\n")
    expect(space, args=["--no-require-git"])
    expect(space, "file", "other")
    space.write("../.git/info/exclude", "")
    shutil.rmtree(space.root / ".git")
    expect(space, "file")
    shutil.rmtree(space.root / "../.git")
    expect(space, "file", "other")


def test_each_client_has_its_own_global_rules(space):
    space.write("file", "beacon\n")
    space.write("other", "hay\n")
    env = {"XDG_CONFIG_HOME": str(space.write("../theirs/git/ignore", "file\n").parents[1])}
    space.serve()
    assert space.found("beacon") == ["file"]
    assert space.found("beacon", env=env) == []


@pytest.mark.parametrize("args", [["--no-ignore"], ["-g", "{build,*.c}"], ["-g", "*"]])
def test_a_search_that_enters_an_ignored_folder(space, serve, args):
    space.write(".gitignore", "build/\n")
    space.write("main.c", "hay\n")
    (space.root / "build").mkdir()
    serve()
    expect(space, args=args)
    space.write("build/new.c", "beacon\n")
    expect(space, "build/new.c", args=args)
    space.write("build/new.c", "nobody\n")
    expect(space, args=args)


def test_hard_links(space, serve):
    inside, shared = space.write("inside", "hay\n"), space.write("shared", "hay\n")
    os.link(shared, space.root / "../outer")
    serve()
    space.write("../outer", "beacon\n")
    expect(space, "shared")
    os.link(inside, space.root / "second")
    space.write("second", "beacon\n")
    expect(space, "shared", "inside", "second")


@linux_only
@pytest.mark.parametrize("ending", ["deleted", "replaced", "moved out"])
def test_a_hard_link_that_is_gone_before_the_server_can_look(space, ending):
    original, link = space.write("original", "hay\n"), space.root / "link"
    space.serve()
    with space.frozen():
        os.link(original, link)
        link.write_text("beacon\n")
        if ending == "replaced":
            space.write("../fresh", "hay\n").replace(link)
        else:
            link.unlink() if ending == "deleted" else link.rename(space.root / "../link")
    expect(space, "original")


def test_hard_links_made_in_a_new_folder(space, serve):
    original = space.write("src/file", "hay\n")
    serve()
    for pause in (lambda: None, space.settle):
        (space.root / "copy").mkdir()
        os.link(original, space.root / "copy/file")
        pause()
        space.write("copy/file", "beacon\n")
        expect(space, "src/file", args=["src"])
        space.remove("copy")
        original.write_text("hay\n")
        expect(space)


@linux_only
def test_a_write_through_a_descriptor_whose_name_is_gone(space):
    first = space.write("first", "hay\n")
    space.serve()
    with first.open("ab", buffering=0) as file:
        os.link(first, space.root / "second")
        first.unlink()
        space.age()
        expect(space)
        file.write(b"beacon\n")
        expect(space, "second")


def test_a_file_that_is_mounted_into_the_tree(space):
    source, target = space.write("../source", "hay\n"), space.write("mounted", "beacon\n")
    space.age()
    space.serve_in_own_namespace(f"mount --bind {source} {target}")
    expect(space)
    source.write_text("beacon\n")
    expect(space, "mounted")


@linux_only
@pytest.mark.parametrize("mishap", ["folder made again", "watcher lost"])
def test_no_file_is_vouched_for_without_a_watch(space, monkeypatch, mishap):
    """The mishap falls between the writer's look at the folders and its claim."""
    space.write("out/file", "hay\n")
    tree = Tree(locate(space.root, None, [], None, None), watch=True, on_change=lambda: None)
    space.folder.mkdir(parents=True)
    writer, claim = Writer(tree), tree.monitor.claim

    def claim_after_mishap():
        space.remove("out")
        tree.monitor.barrier()
        space.write("out/file", "hay\n")
        if mishap == "watcher lost":
            monkeypatch.setattr(tree.monitor.watcher, "drain", Mock(side_effect=WatchError("lost")))
        tree.monitor.barrier()
        return claim()

    monkeypatch.setattr(tree.monitor, "claim", claim_after_mishap)
    writer.update(lambda *_: None)
    snapshot, _, unsure = tree.monitor.doubted(tree.indexable.current().files)
    tree.monitor.close()
    assert snapshot.holds(unsure).tolist() == [True]


def test_a_growing_log_is_not_stored_again_for_every_line(space):
    log = space.write("big.log", "0123456789\n" * 1_000_000)
    space.serve()
    stored = set()
    for number in range(1, 6):
        with log.open("a") as file:
            file.write("beacon\n")
        space.settle()
        assert space.check_routes("-c", "beacon") == b"big.log:%d\n" % number
        stored.update(space.segments())
    assert len(stored) == 1
    assert hayfork.index(space.root).indexed == 1


def test_a_large_file_that_could_not_be_indexed_rests_before_the_next_try(space, monkeypatch):
    """As when a log grows while it is read."""
    space.write("big.log", "0123456789\n" * 200_000)
    add = Mock(side_effect=OSError("it changed while it was read"))
    monkeypatch.setattr(SegmentBuilder, "add", add)
    space.folder.mkdir(parents=True)
    writer = Writer(Tree(locate(space.root, None, (), None, None), watch=False, on_change=Mock()))
    for _ in range(3):
        writer.update(Mock(), everything=False)
    assert add.call_count == 1


@linux_only
@pytest.mark.parametrize("spare_bytes", [30, 3], ids=["fits", "too long from the root"])
def test_a_new_file_whose_whole_path_is_near_the_limit(space, monkeypatch, spare_bytes):
    monkeypatch.chdir(space.root)
    room = 4096 - len(os.getcwd()) - spare_bytes
    while room > 1:
        os.mkdir(name := "d" * min(200, room - 1))
        os.chdir(name)
        room -= len(name) + 1
    Path("y").write_text("beacon\n")
    space.serve()
    Path("a_name_of_twenty_b.c").write_text("beacon\n")
    for _ in range(2):
        assert len(space.check("-l", "beacon").stdout.splitlines()) == 2
        space.settle()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_branch_switches(space, serve):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        assert space.run("git", *identity, *args).returncode == 0

    git("init", "-b", "old")
    for branch in ("old", "new"):
        git("switch", "-C", branch)
        git("rm", "-rq", "--ignore-unmatch", "m")
        space.write(".gitignore", f"{branch}0/\n")
        for number in range(150):
            space.write(f"m/{branch}{number % 50}/{number}", "beacon\n")
        git("add", "--force", "m", ".gitignore")
        git("commit", "-qm", branch)
    serve()
    for branch in ("old", "new"):
        git("switch", branch)
        expect(space, *(f"m/{branch}{n % 50}/{n}" for n in range(150) if n % 50))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_changes_made_while_the_server_was_down(space, ending):
    space.fill(600)
    same = space.write("same", "nobody\n")
    space.write("gone", "beacon\n")
    space.serve()
    space.write("overlaid", "beacon\n")
    space.settle()
    space.kill(ending)
    before = same.stat()
    same.write_text("beacon\n")
    os.utime(same, ns=(before.st_atime_ns, before.st_mtime_ns))
    space.remove("gone")
    space.check("beacon", route="scan")
    space.serve()
    expect(space, "overlaid", "same")


@linux_only
def test_ignored_folders_have_no_watches(space):
    space.write(".gitignore", "modules/\n")
    for number in range(20):
        space.write(f"modules/{number}/file", "hay\n")
        space.write(f"lib/{number}/file", "hay\n")
    space.serve()
    assert watch_count(space) == 22
    space.write("new/modules/deep/file", "hay\n")
    space.settle()
    assert watch_count(space) == 23
    space.write(".gitignore", "modules/\nlib/\n")
    space.settle()
    assert watch_count(space) == 2


@linux_only
def test_a_stored_index_is_only_a_guess_at_which_folders_to_watch(space):
    space.fill(7)
    for name in ("now_ignored/deep", "was_ignored", "now_a_link", "kept"):
        space.write(f"{name}/file", "beacon\n")
    space.write(".gitignore", "was_ignored/\n")
    space.age()
    space.index()
    space.write(".gitignore", "now_ignored/\n")
    space.remove("now_a_link")
    (space.root / "now_a_link").symlink_to("kept")
    (space.root / "kept/empty").mkdir()
    space.serve()
    assert watch_count(space) == 12  # the root, the filler's 8, and 3 more
    space.write("kept/empty/new", "beacon\n")
    space.write("was_ignored/file", "hay\n")
    expect(space, "kept/empty/new", "kept/file")
    space.write(".gitignore", "")
    expect(space, "kept/empty/new", "kept/file", "now_ignored/deep/file")


@pytest.mark.parametrize("watcher", [pytest.param("auto", marks=linux_only), "library"])
def test_overflow(space, watcher):
    busy = [space.write(name, "hay\n") for name in ("one", "two")]
    space.write("victim", "hay\n")
    space.serve(env={"HAYFORK_WATCHER": watcher})
    limit = Path("/proc/sys/fs/inotify/max_queued_events")
    with space.frozen():
        for number in range(2 * int(limit.read_text()) if limit.exists() else 40000):
            os.utime(busy[number % 2])
        space.write("victim", "beacon\n")
        space.write("new/file", "beacon\n")
    expect(space, "new/file", "victim")
    if watcher == "auto":
        assert "max_queued_events" in space.status().notes[0]


@pytest.mark.parametrize(("limit", "value"), [("watches", 3), ("instances", 0)])
def test_exhausted_watches(space, limit, value):
    space.fill()
    status = space.serve_in_own_namespace(f"echo {value} > /proc/sys/user/max_inotify_{limit}")
    assert status.watcher is None
    assert f"sysctl fs.inotify.max_user_{limit}" in status.notes[0]
    assert watch_count(space) == 0
    space.write("filler/6/6.txt", "beacon\n")
    expect(space, "filler/6/6.txt")


def test_a_file_system_that_cannot_be_watched(space, monkeypatch):
    import psutil

    from hayfork.system.filesystems import unreliable_filesystem

    (real, *_) = psutil.disk_partitions(all=True)
    mounts = {"/": "ext4", "/mnt/share": "nfs4", "/mnt/share/local": "tmpfs", "/vm": "fuse.sshfs"}
    table = [real._replace(mountpoint=point, fstype=kind) for point, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    paths = [b"/home", b"/mnt/share", b"/mnt/shared", b"/mnt/share/local/a", b"/vm/a"]
    assert list(map(unreliable_filesystem, paths)) == [None, "nfs4", None, None, "fuse.sshfs"]


def test_without_a_watcher_the_index_still_catches_up(space):
    space.fill()
    assert "--no-watch" in space.serve("--no-watch").notes[0]
    space.write("new", "beacon\n")
    assert space.found("beacon") == ["new"]
    wait_until(lambda: space.status().indexed == 41, "the new file is indexed")
