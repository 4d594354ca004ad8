"""Askers with different rules share one tree. Each keeps its own, and disturbs no other."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from unittest import mock

import pytest
from asking import WordModel, ask, write_project
from models.support import http_server
from workspace import PATIENCE_SECONDS, obey_permissions, wait_until

import hayfork
from hayfork.system.paths import SEMANTIC_NAME
from hayfork.system.settings import settings_file

# For the long form: QUESTIONS=1000 pytest -k four_askers
QUESTIONS = int(os.environ.get("QUESTIONS", "32"))
# Notes each file that the store reads, in any process that has this on its path.
COUNT_READS = """
import os, sys
def hook(event, args):
    if event == "open" and args[1] == "r" and str(args[0]).startswith(os.environ["COUNTED"]):
        log = os.open(os.environ["READS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(log, f"{args[0]}\\n".encode())
        os.close(log)
sys.addaudithook(hook)
"""
# Answers a question for each line of its input.
ASKER = """
import json, sys, hayfork
for line in sys.stdin:
    answer = hayfork.ask(line, sys.argv[1], limit=1000, content_exclude=sys.argv[2:])
    texts = {hit.path: hit.text for hit in answer.hits}
    print(json.dumps([texts, answer.unread_files, answer.chunks]), flush=True)
"""


@pytest.fixture
def model(space, monkeypatch):
    with WordModel() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        write_project(space).env |= model.env
        yield model


def stored_text(space):
    with closing(sqlite3.connect(space.folder / SEMANTIC_NAME / "chunks.sqlite")) as store:
        return "".join(text for (text,) in store.execute("SELECT text FROM chunks"))


def wait_for_vectors(space, chunks):
    def is_done():
        status = space.status()
        return status.semantic_embedded == status.semantic_chunks >= chunks

    wait_until(is_done, "the vectors are made")


@pytest.mark.parametrize("server", ["none", "running", "started"])
@pytest.mark.parametrize(("folder", "rule"), [(".", "garage.*"), ("shop", "/garage.py")])
def test_what_a_backend_excludes_is_neither_stored_nor_sent(
    space, model, monkeypatch, server, folder, rule
):
    if server == "running":
        space.serve()
    monkeypatch.setenv("HAYFORK_AUTOSTART", str(server == "started"))
    with hayfork.Backend(space.root / folder, content_exclude=[rule]) as backend:
        backend.ask("basket")
        if server != "none":
            wait_for_vectors(space, 4)
        assert backend.ask("basket").profile == "balanced"
    assert model.times_sent("total price")
    assert not model.times_sent("drive")
    assert "drive" not in stored_text(space)


def test_what_another_asker_stored_is_not_sent_by_this_server_or_the_next(space, model):
    space.write("a.txt", "gated\n")
    space.fill(40)
    ask(space, "--lexical", "basket")
    assert "drive" in stored_text(space)
    model.gate.clear()
    space.serve()
    hayfork.ask("basket", space.root, content_exclude=["garage.*"])
    assert model.held.wait(PATIENCE_SECONDS)
    ask(space, "--lexical", "basket")  # which has no rules, but wants no vectors either
    space.kill()
    model.gate.set()
    space.start()
    wait_for_vectors(space, 45)
    assert not model.times_sent("drive")


def test_a_server_with_another_model_does_not_take_up_an_askers_work(space, model):
    space.write("a.txt", "gated\n")
    space.fill(40)
    model.gate.clear()
    space.serve()
    ask(space, "basket")
    assert model.held.wait(PATIENCE_SECONDS)
    space.kill()
    with WordModel(dimensions=96) as other:
        space.serve(env=other.env)
        ask(space, "--lexical", "basket")
        wait_until(lambda: space.status().semantic_chunks == 46, "the server has done its work")
        assert other.texts == []


def test_a_rule_added_to_the_settings_file_binds_the_background_at_once(space, model):
    space.serve()
    ask(space, "basket")
    wait_for_vectors(space, 5)
    file = settings_file()
    file.parent.mkdir(parents=True)
    file.write_text('content_exclude = ["*.pem"]\n')
    space.write("key.pem", "hunter\n")
    space.write("later.txt", "gatherer\n")
    wait_until(lambda: model.times_sent("gatherer"), "the edit is embedded")
    assert not model.times_sent("hunter")


def test_only_a_build_drops_what_its_rules_exclude(space, model, monkeypatch):
    hayfork.index_semantic(space.root)
    monkeypatch.setenv("HAYFORK_CONTENT_EXCLUDE", "garage.*")
    assert hayfork.ask("garage", space.root).chunks == 4
    assert "drive" in stored_text(space)
    hayfork.index_semantic(space.root)
    assert "drive" not in stored_text(space)


def test_an_answer_is_the_same_whatever_others_have_stored(space, model, tmp_path):
    space.write("vendored/basket.py", "def basket(): return basket\n")
    with mock.patch.dict(os.environ, HAYFORK_ASK_INCLUDE="vendored/"):
        assert hayfork.index_semantic(space.root).chunks == 6
    options = {"profile": "quality", "content_exclude": ["tests/"]}
    shared = hayfork.ask("total of a basket", space.root, **options)
    assert (shared.chunks, shared.embedded) == (4, 4)
    assert shared == hayfork.ask("total of a basket", space.root, index_path=tmp_path, **options)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs two askers with different rights")
def test_a_file_that_one_asker_cannot_read_is_not_lost_to_another(space):
    write_project(space).write("locked.txt", "walnut\n").chmod(0)
    space.age()
    assert ask(space, "--lexical", "walnut", preexec_fn=obey_permissions)["paths"] == []
    assert ask(space, "--lexical", "walnut")["paths"] == ["locked.txt"]


def test_a_slow_reranker_holds_up_no_other_question(space, model):
    held, release = threading.Event(), threading.Event()

    def respond(request):
        if request.path != "/v1/rerank":
            return 404, b"", {}
        if "slowly" in request.body["query"]:
            held.set()
            release.wait(2 * PATIENCE_SECONDS)
        results = [{"index": n, "score": n} for n in range(len(request.body["documents"]))]
        return 200, {"results": results}, {}

    space.index("--semantic")
    space.serve()
    with http_server(respond) as url, ThreadPoolExecutor() as pool:
        env = {"HAYFORK_RERANK_ENDPOINT": url}
        slow = pool.submit(ask, space, "--rerank", "basket slowly", env=env)
        try:
            assert held.wait(PATIENCE_SECONDS)
            space.write("shop/basket.py", "def moor_boat(): pass\n")
            quick = pool.submit(ask, space, "moor boat").result(30)
            assert (quick["paths"][0], quick["said"]) == ("shop/basket.py", "")
            assert not slow.done()
        finally:
            release.set()
    assert "total_price" in "".join(hit["text"] for hit in slow.result()["hits"])


@pytest.mark.parametrize("served", [True, False])
def test_four_askers_alternate_during_edits(space, tmp_path, served):
    # Each asker: its variables, its question's own rules, and the folders that it may see.
    askers = [
        ({}, [], {"src", "docs", "keys"}),
        ({"HAYFORK_ASK_EXCLUDE": "docs/"}, [], {"src", "keys"}),
        ({"HAYFORK_CONTENT_EXCLUDE": "keys/", "HAYFORK_ASK_INCLUDE": "vendored/"}, [],
         {"src", "docs", "vendored"}),
        ({"HAYFORK_EXACT_CHUNKS": "4"}, ["keys/", "src/"], {"docs"}),
    ]  # fmt: skip
    folders = ["src", "docs", "keys", "vendored"]
    rng, files, writes, reads = random.Random(0), {}, Counter(), tmp_path / "reads"

    def write(name):
        writes[name] += 1
        files[name] = f"apple in{name.partition('/')[0]} {rng.random()}\n"
        (tmp_path / "draft").write_text(files[name])
        (space.root / name).parent.mkdir(exist_ok=True)
        (tmp_path / "draft").rename(space.root / name)

    for folder in folders:
        for number in range(6):
            write(f"{folder}/{number}.txt")
    space.age()
    (tmp_path / "sitecustomize.py").write_text(COUNT_READS)
    counting = {"PYTHONPATH": str(tmp_path), "COUNTED": f"{space.root}/", "READS": str(reads)}
    if served:
        space.serve(env=counting)
    with ExitStack() as stack:
        models = [stack.enter_context(WordModel(64 + 8 * n)) for n in range(len(askers))]
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", ASKER, space.root, *rules], text=True, bufsize=1,
                    env=space.env | counting | model.env | env,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                )
            )
            for (env, rules, _), model in zip(askers, models, strict=True)
        ]  # fmt: skip
        for step in range(QUESTIONS // len(askers)):
            # The first three files of each folder never change.
            name = f"{rng.choice(folders)}/{rng.randrange(3, 9)}.txt"
            if name in files and rng.random() < 0.3:
                space.remove(name)
                del files[name]
            else:
                write(name)
            space.age()
            # In turn, or all at once.
            for group in [[each] for each in range(4)] if step % 2 else [range(4)]:
                for number in group:
                    print("apple", file=processes[number].stdin)
                for number in group:
                    own = {p: t for p, t in files.items() if p.split("/")[0] in askers[number][2]}
                    assert json.loads(processes[number].stdout.readline()) == [own, 0, len(own)]
    for (_, _, seen), model in zip(askers, models, strict=True):
        assert {folder for folder in folders if model.times_sent(f"in{folder}")} == seen
    counts = Counter(os.path.relpath(path, space.root) for path in reads.read_text().split())
    for name, count in writes.items():
        # A server may read a file so soon after a write that its stamp proves nothing.
        allowed = count + served * (count - (int(name[-5]) < 6))
        assert counts[name] <= allowed, name
    assert {counts[f"{folder}/{number}.txt"] for folder in folders for number in range(3)} == {1}
