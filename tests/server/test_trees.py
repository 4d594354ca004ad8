"""One server holds all the trees, and decides which to keep."""

import contextlib
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from workspace import (
    HAYFORK,
    HFGREP,
    PATIENCE_SECONDS,
    Workspace,
    has_ended,
    in_own_namespace,
    kill,
    server_log,
    wait_until,
)

import hayfork
from hayfork.api.grep import locate
from hayfork.client import control, search
from hayfork.server.served import LOADS_NAME, ServedTree
from hayfork.system import storage
from hayfork.system.paths import cache_folder, server_folder
from hayfork.system.settings import load_settings, settings_file
from hayfork.system.storage import FolderLock, lock_holder
from hayfork.tools.coordinator import Coordinator
from hayfork.workspace.location import TreeLocation

AUTOSTART = {"HAYFORK_AUTOSTART": "1"}


@pytest.fixture
def spaces(tmp_path):
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(Workspace(tmp_path / name)) for name in "abc"]
        for space in made:
            space.write("file", "needle\n")
        yield made


@pytest.fixture
def server_with(monkeypatch):
    """Has the next server start with other constants in one of its modules."""

    def change(module="trees", **constants):
        code = f"import hayfork.server.{module} as t; vars(t).update({constants})"
        command = [sys.executable, "-c", f"{code}; import hayfork.server.__main__"]
        monkeypatch.setattr(search, "server_command", lambda _: command)

    return change


def running(spaces):
    return [space.status().running for space in spaces]


def test_trees_that_are_searched_in_turn_share_one_process(tmp_path):
    with contextlib.ExitStack() as stack:
        spaces = [stack.enter_context(Workspace(tmp_path / str(n))) for n in range(8)]
        for space in spaces:
            space.write("file", f"needle in {space.root.name}\n")
            hayfork.index(space.root)
        pids = set()
        for space in spaces:
            space.check("needle", env=AUTOSTART, route="scan")
            pids.add(space.settle().pid)
        for space in spaces:
            space.check("needle", route="direct")
        assert len(pids) == 1


def test_the_server_stops_with_its_last_tree(spaces):
    (pid,) = {space.load() for space in spaces}
    assert hayfork.stop(spaces[0].root)
    shutil.rmtree(spaces[1].root)
    wait_until(lambda: running(spaces) == [False, False, True], "the deleted tree is dropped")
    spaces[2].check("needle", route="direct")
    assert hayfork.stop(spaces[2].root)
    wait_until(lambda: has_ended(pid), "the server has exited")


def test_an_idle_tree_is_dropped_but_not_while_its_answer_is_being_read(spaces, monkeypatch):
    read, idle, kept = spaces
    read.write("big", "needle\n" * 500_000)
    kept.load()
    monkeypatch.setenv("HAYFORK_IDLE_SECONDS", "2")
    read.load()
    options = {"cwd": read.root, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([HFGREP, "needle"], **options) as pager:
        first = pager.stdout.readline()
        idle.load()
        wait_until(lambda: not idle.status().running, "the idle tree is dropped")
        assert running(spaces) == [True, False, True]
        assert (len([first, *pager.stdout]), pager.wait()) == (500_001, 0)
    wait_until(lambda: running(spaces) == [False, False, True], "that one is idle too")


def test_the_least_used_trees_go_when_memory_is_short(spaces, server_with, monkeypatch):
    server_with(_RECENT_SECONDS=0)
    for space in spaces[:2]:
        space.load()
    with hayfork.Backend(spaces[0].root) as backend:
        assert backend.wait().state == "ready"
        monkeypatch.setenv("HAYFORK_SERVER_MEMORY", "1")
        spaces[2].load()
        wait_until(lambda: running(spaces) == [True, False, False], "only the held tree is left")
    assert "the server takes over 1 MB" in server_log()


@pytest.mark.parametrize("is_recent", [True, False])
def test_past_the_limit_only_a_tree_that_is_not_in_use_makes_way(spaces, server_with, is_recent):
    server_with(MAX_TEXT_INDEXES=2, _RECENT_SECONDS=600 if is_recent else 0)
    for space in spaces[:2]:
        space.load()
    spaces[0].check("needle", route="direct")
    hayfork.index(spaces[2].root)
    reason = spaces[2].check("needle", env=AUTOSTART).explained["reason"]
    assert ("2 other trees are in use" in reason) == is_recent
    assert running(spaces) == [True, is_recent, not is_recent]


def test_a_fault_in_one_tree_leaves_the_others_served(spaces):
    (pid,) = {space.load() for space in spaces}
    damaged, blocked, sound = spaces
    for segment in damaged.segments():
        segment.write_bytes(b"")
    shutil.rmtree(blocked.folder)
    blocked.folder.write_text("in the way")
    for space in spaces:
        space.write("new", "needle\n")
        assert space.check("-l", "needle").stdout.count(b"\n") == 2
    sound.check("needle", route="direct")
    assert damaged.settle().pid == pid


def test_a_tree_that_the_server_twice_died_loading_waits_to_be_asked_for(spaces, tapped):
    fatal, sound, _ = spaces
    hayfork.index(fatal.root)
    gate = tapped.hold(f"{fatal.root} ")
    for _ in range(2):
        pid = sound.load()
        control.load(TreeLocation.at(fatal.root), "command")
        kill(pid)
    gate.unlink()
    sound.load()
    assert b"ended twice" in fatal.run(HFGREP, "needle", env=AUTOSTART).stderr
    wait_until(lambda: running(spaces) == [False, True, False], "it is not loaded")
    fatal.index("--serve")
    fatal.check("needle", route="direct")
    assert not (fatal.folder / LOADS_NAME).exists()


def test_each_tree_has_the_settings_and_the_ripgrep_of_its_client(spaces, tmp_path, rg):
    first, second, _ = spaces
    first.load()
    hayfork.index(second.root)
    shutil.copy(rg, own := tmp_path / "rg")
    second.run(HFGREP, "needle", env=AUTOSTART | {"HAYFORK_DIRECT": "0", "PATH": str(tmp_path)})
    second.settle()
    second.check("needle", route="narrowed")
    own.unlink()
    wait_until(lambda: running(spaces[:2]) == [True, False], "the tree that used it is dropped")
    first.check("needle", route="direct")


def test_bad_settings_are_told_to_a_search_that_goes_on_without_the_index(spaces):
    spaces[0].load()
    hayfork.index(spaces[1].root)
    done = spaces[1].run(HFGREP, "needle", env=AUTOSTART | {"HAYFORK_MAX_CPU": "many"})
    assert (done.stdout, b"HAYFORK_MAX_CPU must be" in done.stderr) == (b"file:needle\n", True)


def test_another_view_of_the_files_has_a_server_of_its_own(spaces):
    outside, inside, _ = spaces
    outside.load()
    assert inside.run(*in_own_namespace("true"), "index", "--serve").returncode == 0
    assert inside.status().pid not in (None, outside.status().pid)
    inside.check("needle", route="scan", env=AUTOSTART)
    assert "may not see the same files" in "".join(inside.status().notes)
    outside.check("needle", route="direct")
    assert outside.run(HAYFORK, "stop", "--all").stdout.startswith(b"Servers: 2 stopped")


def test_what_0_2_left_behind_is_harmless(space):
    settings_file().parent.mkdir(parents=True)
    settings_file().write_text("max_servers = 9\n")
    load_settings()
    os.makedirs(old := f"{cache_folder()}/residents")
    hayfork.index(space.root)
    assert not os.path.exists(old)


@pytest.mark.parametrize("purpose", ["agent", "backend"])
def test_a_backend_is_told_when_its_tree_is_refused(spaces, monkeypatch, purpose):
    fatal, sound, _ = spaces
    sound.load()
    hayfork.index(fatal.root)
    (fatal.folder / LOADS_NAME).write_bytes(b"..")
    monkeypatch.setenv("HAYFORK_AUTOSTART", "1")
    coordinator = Coordinator(load_settings(), lambda _: None, purpose)
    with contextlib.closing(coordinator):
        coordinator.evaluate(str(fatal.root))
        status = coordinator.wait(PATIENCE_SECONDS)
    assert (status.state, "ended twice" in status.reason) == ("fallback", True)
    wait_until(lambda: running(spaces) == [False, True, False], "it is not loaded")


def test_a_tree_that_has_just_been_closed_can_still_be_checked(space):
    tree = ServedTree(locate(space.root, None, (), None, None))
    tree.close()
    assert (tree.reason_to_drop(), lock_holder(space.folder)) == (None, None)


def test_a_wait_for_a_lock_ends_if_the_same_process_takes_it_again(tmp_path, monkeypatch):
    locks = [FolderLock(tmp_path, "a server")]

    def retake_between_looks(is_released, _):
        assert not is_released()
        locks.pop().release()
        with FolderLock(tmp_path, "a server"):
            return is_released()

    monkeypatch.setattr(storage, "wait_until", retake_between_looks)
    assert storage.await_release(tmp_path, 1)


def test_pagers_do_not_keep_other_navigation_waiting(space, server_with):
    space.write("many.py", "def needle(): pass\n" + f"needle({'1' * 150})\n" * 8000)
    server_with("workers", _AT_ONCE=1)
    space.load()
    options = {"cwd": space.root, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([HFGREP, "--refs", "needle", "--all"], **options) as pager:
        assert pager.stdout.readline()
        assert b"route: direct" in space.run(HFGREP, "--explain", "--def", "needle").stderr
        assert pager.poll() is None
        pager.kill()


def test_a_question_about_a_folder_of_repositories_does_not_make_it_one_tree(tmp_path, clients):
    code = tmp_path / "code"
    with contextlib.ExitStack() as stack:
        spaces = [stack.enter_context(Workspace(code / name)) for name in "abc"]
        for space in spaces[:2]:
            space.write("file.py", "needle = 1\n")
        (code / "notes.md").write_text("needle\n")
        assert space.run(HAYFORK, "ask", "--lexical", "needle", code, env=AUTOSTART).stdout
        (later := spaces[2]).write("file.py", "needle = 2\n")
        later.clients = clients
        later.check("needle", env=AUTOSTART | {"HAYFORK_MIN_FILES": "1"})
        assert hayfork.status(code).files == 0
        wait_until(lambda: later.status().complete, "the repository has its own index")
        later.check("needle", route="direct")
        assert hayfork.status(code).files == 0


def test_another_views_frozen_server_is_not_asked_first(spaces):
    outside, inside, _ = spaces
    outside.load()
    assert inside.run(*in_own_namespace("true"), "index", "--serve").returncode == 0
    with inside.frozen():
        assert control.server_folders()[0] == server_folder()
        assert outside.status().running


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has priorities for threads")
@pytest.mark.parametrize("steps", [0, 5])
def test_a_long_scan_gives_way_if_its_client_does(space, steps):
    for number in range(40):
        space.write(str(number), f"needle {'hay ' * 20}\n" * 3000)
    server, usual = psutil.Process(space.serve().pid), os.nice(0)
    command = ["nice", f"-n{steps}", HFGREP, "needle", "."]
    with subprocess.Popen(command, cwd=space.root, env=space.env, stdout=subprocess.PIPE) as search:
        search.stdout.peek()  # the scan now waits for its output to be read
        lowest = max(os.getpriority(os.PRIO_PROCESS, thread.id) for thread in server.threads())
        assert search.stdout.read().count(b"needle") == 40 * 3000
    assert lowest == min(usual + steps, 19)
