"""The server's lifecycle under a backend, with real processes."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path

import pytest
from backend_fixtures import events_of, logged_events
from workspace import PATIENCE_SECONDS, Workspace, has_ended, wait_until

import hayfork
from hayfork.api.backend import Backend
from hayfork.client import search
from hayfork.server import events
from hayfork.system.paths import cache_folder
from hayfork.system.storage import FolderLock
from hayfork.tools import coordinator, supervisor


@pytest.fixture(autouse=True)
def eligible(space, monkeypatch):
    space.write("sub/file", "needle\n")
    monkeypatch.setenv("HAYFORK_MIN_FILES", "1")


def until(backend, state):
    def reached():
        return status if (status := backend.status()).state == state else None

    return wait_until(reached, f"the backend is {state}")


def server_pid(backend):
    return wait_until(lambda: backend.status().pid, "a server answers")


def outcomes(backend):
    return [event.outcome for event in events_of(backend, "startup")]


def errors(backend):
    return [(event.error_type, event.exit_code) for event in events_of(backend, "server_error")]


def route(backend, *paths):
    page = backend.grep("needle", paths)
    assert page.total == 1
    return page.route


def test_probes_back_off_to_the_polling_interval(space, open_backend, monkeypatch):
    pauses = []
    monkeypatch.setattr(supervisor.Supervisor, "_rest", lambda _, seconds: pauses.append(seconds))
    lock = FolderLock(space.folder, "`hayfork index`")
    backend = open_backend(space.root)
    wait_until(lambda: len(pauses) > 20, "the backend has polled")
    backend.close()
    lock.release()
    assert (pauses[0], pauses[-1], sorted(pauses)) == (0.1, 5, pauses)


def test_from_starting_to_ready_to_closed(space, open_backend, tapped):
    counting, listing = (
        tapped.hold("--files --null --hidden --glob=!.git ."),
        tapped.hold("--debug"),
    )
    backend = open_backend(space.root / "sub")
    assert (backend.status().state, route(backend)) == ("starting", "scan")
    counting.unlink()
    building = until(backend, "indexing")
    assert (building.readiness, building.owns_server) == ("in-progress", True)
    assert (building.root, route(backend)) == (str(space.root), "scan")
    listing.unlink()
    assert (backend.wait().readiness, route(backend)) == ("ready", "direct")
    [event] = events_of(backend, "startup")
    assert asdict(event) | {"duration_ms": event.duration_ms > 0} == {
        "root": str(space.root), "outcome": "started", "forced_by_env": False, "warm_start": False,
        "disabled_reason": None, "eligible": True, "file_count": 1, "duration_ms": True,
        "error": None,
    }  # fmt: skip
    backend.close()
    wait_until(lambda: has_ended(building.pid), "the server has exited")
    assert (backend.status().state, route(backend), errors(backend)) == ("closed", "scan", [])


def test_a_running_server_is_reused_and_left_running(space, open_backend):
    pid = space.serve().pid
    backend = open_backend(space.root)
    status = backend.wait()
    assert (status.state, status.pid, status.owns_server) == ("ready", pid, False)
    assert outcomes(backend) == ["reused"]
    backend.close()
    assert space.status().pid == pid


def test_two_backends_that_start_together_share_one_server(space, open_backend):
    backends = [open_backend(space.root) for _ in range(2)]
    assert len({server_pid(backend) for backend in backends}) == 1
    wait_until(lambda: all(map(outcomes, backends)), "both have reported")
    assert sorted(outcomes(backends[0]) + outcomes(backends[1])) == ["reused", "started"]
    assert [backend.wait().state for backend in backends] == ["ready", "ready"]
    assert not errors(backends[0]) + errors(backends[1])


def test_a_tree_stays_loaded_until_its_last_backend_closes(space, open_backend, tmp_path):
    with Workspace(tmp_path / "other") as other:
        pid = other.load()
        first = open_backend(space.root)
        assert (first.wait().pid, first.status().owns_server) == (pid, True)
        second = open_backend(space.root)
        assert (second.wait().pid, second.status().owns_server) == (pid, False)
        first.close()
        assert (route(second), errors(second)) == ("direct", [])
        second.close()
        assert (space.status().running, other.status().pid) == (False, pid)


def test_an_agents_tree_stays_loaded_for_its_next_session(space, open_backend):
    with open_backend(space.root, keep_loaded=True) as backend:
        pid = server_pid(backend)
    assert space.status().pid == pid


def test_a_build_by_hayfork_index_is_waited_for(space, open_backend):
    lock = FolderLock(space.folder, "`hayfork index`")
    backend = open_backend(space.root)
    assert until(backend, "indexing").readiness == "server-not-running"
    lock.release()
    server_pid(backend)
    assert (backend.status().restarts, errors(backend)) == (0, [])


def test_a_frozen_server_is_unknown_until_it_thaws(space, open_backend):
    space.serve()
    backend = open_backend(space.root)
    backend.wait()
    with space.frozen():
        assert route(backend) == "scan"
        assert until(backend, "indexing").readiness == "unknown"
        assert route(backend) == "scan"
    until(backend, "ready")
    assert (route(backend), errors(backend)) == ("direct", [])


def test_a_warm_start_waits_for_the_index(space, open_backend, monkeypatch):
    monkeypatch.setenv("USE_TGREP_WARM_START", "true")
    backend = open_backend(space.root)
    assert route(backend) == "direct"
    assert [(e.outcome, e.warm_start) for e in events_of(backend, "startup")] == [("started", True)]
    with Backend(space.root) as second:
        assert second.status().state == "ready"


@pytest.mark.parametrize("ending", ["close", "failure", "limit"])
def test_a_warm_start_ends_without_an_index(space, open_backend, tapped, monkeypatch, ending):
    monkeypatch.setenv("USE_TGREP_WARM_START", "true")
    if ending == "limit":
        monkeypatch.setattr(coordinator, "WARM_START_SECONDS", 0.5)
    gate = tapped.hold("--debug")
    backend, routes = open_backend(space.root), []
    search = threading.Thread(target=lambda: routes.append(route(backend)))
    search.start()
    if ending != "limit":
        pid = server_pid(backend)
        assert not routes
        stop = backend.close if ending == "close" else lambda: os.kill(pid, signal.SIGKILL)
        threading.Thread(target=stop).start()
    search.join(PATIENCE_SECONDS)
    gate.unlink()
    assert routes == ["scan"]


def test_three_restarts_then_ripgrep(space, open_backend):
    space.serve()
    backend = open_backend(space.root)
    backend.wait()
    space.kill()  # how another's server ended cannot be known
    assert route(backend) == "scan"
    until(backend, "restarting")
    for restarts in (1, 2, 3):
        wait_until(lambda: space.status().running, "it is served again")
        assert backend.status().restarts == restarts
        assert hayfork.stop(space.root)
    assert "after 3 restarts" in until(backend, "fallback").reason
    assert errors(backend) == [("disappeared", None)] * 3 + [("restart_limit", None)]
    assert (route(backend), space.status().running) == ("scan", False)


def test_a_new_server_gets_its_tree_however_slow_the_polls_have_become(
    space, open_backend, monkeypatch
):
    monkeypatch.setattr(supervisor, "_FIRST_POLL_SECONDS", 60)
    backend = open_backend(space.root)
    assert server_pid(backend) == space.status().pid


def test_a_killed_server_means_ripgrep_for_good(space, open_backend, tmp_path, caplog):
    backend = open_backend(space.root)
    os.kill(backend.wait().pid, signal.SIGKILL)
    assert route(backend) == "scan"
    until(backend, "fallback")
    assert errors(backend) == [("killed", -9)]
    assert "lack of memory" in caplog.text
    with Workspace(tmp_path / "other") as other:
        other.write("file", "needle\n")
        backend.change_directory(other.root)
        assert (backend.wait().state, route(backend)) == ("fallback", "scan")
        assert events_of(backend, "startup")[-1].disabled_reason == "earlier_failure"
        assert not other.folder.exists()


@pytest.mark.parametrize(
    ("command", "error", "words"),
    [
        (["/bin/sh", "-c", "echo a secret pattern; exit 1"], ("abnormal_exit", 1), "memory"),
        ([sys.executable, "-m", "hayfork", "serve", "/none"], ("abnormal_exit", 2), "No such file"),
        (["/none"], ("spawn_failed", None), "no server can start"),
    ],
)
def test_a_server_that_cannot_run(space, open_backend, monkeypatch, command, error, words):
    monkeypatch.setattr(search, "server_command", lambda *_: command)
    backend = open_backend(space.root)
    status = backend.wait()
    assert (status.state, words in status.reason, route(backend)) == ("fallback", True, "scan")
    assert (errors(backend), outcomes(backend)) == ([error], ["failed"])
    assert "secret" not in str(backend.events)


def test_a_server_does_not_outlive_a_killed_owner(space):
    code = (
        "import time; from hayfork.api.backend import Backend; backend = Backend()\ntime.sleep(600)"
    )
    env = os.environ | {"HAYFORK_AUTOSTART": "1"}
    with subprocess.Popen([sys.executable, "-c", code], cwd=space.root, env=env) as owner:
        try:
            pid = wait_until(lambda: space.status().pid, "the server has started")
        finally:
            owner.kill()
    wait_until(lambda: has_ended(pid), "the server has exited")


def test_a_change_of_folder_is_evaluated_again(space, open_backend, tmp_path):
    backend = open_backend(space.root)
    pid = backend.wait().pid
    backend.change_directory("sub")
    assert (backend.wait().pid, backend.grep("needle").text) == (pid, "file\n1:needle")
    backend.change_directory(tmp_path)
    assert backend.wait().reason == "skipped_no_gitroot"
    wait_until(lambda: has_ended(pid), "the server has exited")
    assert outcomes(backend) == ["started", "reused", "skipped_no_gitroot"]


def test_an_older_start_never_replaces_a_newer_one(space, open_backend, tapped, tmp_path):
    with Workspace(tmp_path / "slow") as slow:
        slow.write("file", "needle\n")
        gate = tapped.hold("/slow ")
        backend = open_backend(slow.root)
        wait_until(lambda: tapped.calls("--files"), "the first count has begun")
        backend.change_directory(space.root)
        pid = backend.wait().pid
        gate.unlink()
        wait_until(lambda: "cancelled" in outcomes(backend), "the first attempt has ended")
        assert (backend.status().root, backend.status().pid) == (str(space.root), pid)
        assert not slow.folder.exists()


def test_a_tree_that_the_user_serves_later_is_noticed(space, open_backend, monkeypatch):
    monkeypatch.setattr(coordinator, "POLL_SECONDS", 0.1)
    monkeypatch.setenv("HAYFORK_AUTOSTART", "0")
    backend = open_backend(space.root)
    assert backend.wait().state == "ineligible"
    space.serve()
    wait_until(lambda: route(backend) == "direct", "the index is used")
    space.kill()
    assert route(backend) == "scan"
    until(backend, "ineligible")
    assert not space.status().running


def test_indexing_events_count_the_changes(space, open_backend, monkeypatch):
    def totals(backend, phase):
        updates = [e for e in events_of(backend, "incremental_indexing") if e.phase == phase]
        assert all(0 <= e.walk_ms <= e.total_ms and e.update_ms <= e.total_ms for e in updates)
        return [sum(getattr(e, name) for e in updates) for name in ("changed", "added", "deleted")]

    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.1)
    space.fill(4)
    space.age()
    backend = open_backend(space.root)
    backend.wait()
    assert totals(backend, "initial") == [0, 5, 0]
    space.write("new", "a secret needle\n")
    space.remove("filler/0")
    wait_until(lambda: totals(backend, "watch")[1:] == [1, 1], "the changes are reported")
    backend.grep("secret")
    backend.close()
    space.age()
    space.index()  # or `new` could be too recent to trust
    space.write("sub/file", "edited\n")
    second = open_backend(space.root)
    second.wait()
    assert totals(second, "stale_check") == [1, 0, 1]  # a segment still lists the deleted file
    logged = logged_events("incremental_indexing")
    assert {event["phase"] for event in logged} == {"initial", "watch", "stale_check"}
    assert "secret" not in Path(cache_folder(), "events.log").read_text()


def test_the_log_is_bounded_and_private(monkeypatch):
    monkeypatch.setattr(events, "LOG_BYTES", 1000)
    for number in range(100):
        events.report(events.ServerErrorEvent("/tree", "killed", -9, f"event {number}"))
    logs = sorted(Path(cache_folder()).glob("events.log*"))
    assert 1 <= len(logs) <= 2
    assert all(path.stat().st_size < 1200 and not path.stat().st_mode & 0o077 for path in logs)
    assert any("event 99" in path.read_text() for path in logs)


def test_a_faulty_callback_or_an_unwritable_log_stops_nothing(space, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    with Backend(space.root, on_event=lambda _: 1 / 0) as backend:
        assert (backend.wait().state, route(backend)) == ("ineligible", "scan")
