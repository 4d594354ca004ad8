"""Embedding that nobody asked for is bounded, can be paused and stopped, and is told truly."""

import re

import pytest
from asking import WordModel, ask, write_project
from workspace import HAYFORK, Workspace, kill, wait_until

import hayfork
from hayfork.models.client import ModelClient
from hayfork.models.interface import Passage
from hayfork.semantic.budget import BUILDER, EmbeddingBudget, latest_ledger
from hayfork.system.settings import load_settings, settings_file
from hayfork.system.storage import FolderLock
from hayfork.system.users import usable_cores
from hayfork.workspace.location import TreeLocation

SOURCES = {f"{folder}/m{n}.py": f"source{n}()\n" for folder in ("app", "web") for n in range(20)}
OTHERS = {f"z/{name}": "other\n" for n in range(20) for name in (f"test_{n}.py", f"{n}.json")}


@pytest.fixture
def model(space, monkeypatch):
    with WordModel() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        write_project(space, SOURCES | OTHERS).env |= model.env
        yield model


def charge(space, seconds, made):
    """As if an earlier server had spent so much."""
    identity = ModelClient(load_settings()).identity
    ask(space, "--lexical", "source")
    folder = TreeLocation.at(space.root).semantic_folder
    EmbeddingBudget(folder, identity.fingerprint, identity.name).record(0, 80, seconds, made)
    return folder


def folders_sent(model):
    return [text.split()[0] for text in model.texts if re.search("\n(source|other)", text)]


def said(space, *words):
    done = space.run(HAYFORK, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def wait_for_hold(space):
    return wait_until(lambda: (now := space.status()).semantic_hold and now, "embedding is held")


def test_the_source_that_was_asked_about_is_embedded_first(space, model):
    space.load_for_ask()
    ask(space, "zebra", "app", env={"HAYFORK_MAX_CPU": str(max(100 // usable_cores(), 1))})
    wait_until(lambda: space.status().semantic_embedded == 80, "all is embedded")
    sent = folders_sent(model)  # in batches of 16, each in any order
    assert [set(sent[at : at + 16]) for at in range(0, 80, 16)] == [
        *({"app"}, {"app", "web"}, {"web", "z"}, {"z"}, {"z"})
    ]


def test_embedding_ends_with_the_budget_which_outlasts_the_server(space, model):
    charge(space, 599.9, 5999)  # at this price, the rest buys one chunk
    space.load_for_ask()
    ask(space, "zebra")
    status = wait_for_hold(space)
    assert status.semantic_embedded == len(folders_sent(model)) == 1
    assert status.semantic_spent_seconds > 599.9
    kill(status.pid)
    assert "has used its 10 CPU-minute(s)" in said(space, "status")
    space.load_for_ask()
    assert "`hayfork index --semantic` to embed the rest" in ask(space, "zebra")["said"]
    assert wait_for_hold(space).semantic_embedded == status.semantic_embedded
    assert len(folders_sent(model)) == 1


@pytest.mark.parametrize("way", ["setting", "command"])
def test_the_user_can_ask_for_more(space, model, way):
    folder = charge(space, 600, 6000)
    space.load_for_ask()
    ask(space, "zebra")
    assert wait_for_hold(space).semantic_embedded == 0
    if way == "setting":
        settings_file().parent.mkdir(parents=True, exist_ok=True)
        settings_file().write_text("embed_minutes = 11\n")
    else:
        space.index("--semantic")
    wait_until(lambda: "Embedding: complete" in said(space, "status"), "all is embedded")
    assert (latest_ledger(folder).spent_seconds > 600) == (way == "setting")


def test_a_pause_lasts_until_it_is_lifted(space, model):
    settings_file().parent.mkdir(parents=True, exist_ok=True)
    settings_file().write_text("# mine\nmax_cpu = 100\n")
    said(space, "model", "pause")
    for _ in range(2):
        hayfork.stop(space.root)
        space.load_for_ask()
        assert "Embedding is paused" in ask(space, "zebra")["said"]
        wait_until(lambda: space.status().semantic_files, "the server has taken up the work")
        assert "paused" in wait_for_hold(space).semantic_hold
    assert model.times_sent("source") == 0
    said(space, "model", "resume")
    wait_until(lambda: space.status().semantic_embedded == 80, "all is embedded")
    assert settings_file().read_text() == "# mine\nmax_cpu = 100\n"


def test_status_shows_the_time_left_and_stop_all_ends_the_work(space, model, tmp_path):
    space.write("z/last.json", "gated\n")
    space.write("z/0.json", "gated too\n")
    model.gate.clear()
    space.env["HAYFORK_MAX_CPU"] = str(max(100 // usable_cores(), 1))  # several batches
    with Workspace(tmp_path / "second") as second:
        second.load_for_ask()
        space.load_for_ask()
        ask(space, "zebra")
        assert model.held.wait(60)
        assert space.status().semantic_seconds_left > 0
        assert " s left (0.0 of 10 CPU-minutes used)" in said(space, "status")
        assert said(space, "stop", "--all") == "Servers: 1 stopped\nModel process: stopped\n"
        assert not space.status().running
        assert not second.status().running
    assert hayfork.model_status().pid is None
    assert "waits for the next question" in said(space, "status")


@pytest.mark.parametrize(("holder", "is_said"), [(BUILDER, True), ("another Hayfork", False)])
def test_status_tells_a_build_from_a_server_that_saves(space, model, holder, is_said):
    charge(space, 1, 10)
    with FolderLock(TreeLocation.at(space.root).vectors_folder, holder):
        assert ("is running" in space.status().semantic_hold) == is_said


def test_the_real_model_reports_its_cost(real_model):
    client = ModelClient(load_settings())
    client.embed_documents([Passage("a few words")])
    assert client.spent_seconds > 0
