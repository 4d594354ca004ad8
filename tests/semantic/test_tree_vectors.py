"""A tree's vectors: their forms, the shared cache, and builds that are killed or held up."""

import contextlib
import os
import re
import shutil
import signal
import sqlite3
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from asking import WordModel, ask_with, start_interrupted, write_project
from workspace import HAYFORK, wait_until

import hayfork
from hayfork.models.client import ModelClient
from hayfork.models.interface import ModelIdentity
from hayfork.models.vectors import kernels
from hayfork.models.vectors.quantizer import Quantizer
from hayfork.models.vectors.sidecar import VectorSpace, open_sidecar
from hayfork.semantic import answering
from hayfork.semantic.background import BackgroundIndexer, Job
from hayfork.semantic.embedding.cache import Embedded, EmbeddingCache
from hayfork.semantic.indexing.feed import WalkingFeed
from hayfork.semantic.indexing.indexer import Indexer
from hayfork.semantic.question import Question
from hayfork.semantic.searcher import SemanticSearcher
from hayfork.semantic.selection import Rules
from hayfork.semantic.store.snapshot import ChunkSnapshot
from hayfork.system.paths import cache_folder
from hayfork.system.settings import load_settings
from hayfork.workspace.location import TreeLocation

IDENTITY = ModelIdentity("small", "0" * 16, 64, 256)


@pytest.fixture
def model(space, monkeypatch):
    with WordModel() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        write_project(space).env |= model.env
        yield model


def sidecar_of(space):
    settings = load_settings()
    name = f"{ModelClient(settings).identity.fingerprint}-{settings.exact_chunks}.hf"
    return TreeLocation.at(space.root).vectors_folder / name


def searcher_of(space, rg, *, has_server):
    feed = WalkingFeed(space.root, rg)
    return SemanticSearcher(TreeLocation.at(space.root), feed, has_server=has_server)


def stored(space):
    identity = ModelClient(load_settings()).identity
    shape = VectorSpace(identity.fingerprint, identity.dimensions, identity.context_tokens)
    return open_sidecar(sidecar_of(space), shape)


def best(space, query, profile="fast"):
    answer = hayfork.ask(query, space.root, profile=profile)
    assert (answer.profile, answer.embedded, answer.notes) == (profile, answer.chunks, ())
    return answer.hits[0].path


def forget_cache():
    shutil.rmtree(Path(cache_folder(), "embeddings"))


def test_vectors_are_exact_up_to_the_limit_and_codes_above(space, model, monkeypatch):
    for limit, kind in [(5, np.float32), (4, np.uint8), (5, np.float32)]:
        monkeypatch.setenv("HAYFORK_EXACT_CHUNKS", str(limit))
        hayfork.index_semantic(space.root)
        arrays = stored(space)
        assert arrays["chunk rows"].dtype == arrays["document rows"].dtype == kind
        assert len(arrays["chunk rows"]) == 5
        assert best(space, "garage door") == best(space, "car", "quality") == "shop/garage.py"
    assert np.allclose(np.linalg.norm(arrays["chunk rows"], axis=1), 1, atol=1e-5)


def write_many(space):
    """More than a question embeds on the spot."""
    write_project(space, {f"many/m{n}.py": f"straw{n}()\n" for n in range(40)})


def segments_sent(model):
    return sum(text.startswith("straw") and text != "straw" for text in model.texts)


def test_segments_cost_nothing_until_quality_is_asked_for(space, model):
    write_many(space)
    hayfork.index_semantic(space.root)
    assert best(space, "garage door", "balanced") == "shop/garage.py"
    assert (segments_sent(model), len(stored(space)["segment rows"])) == (0, 0)

    answer = hayfork.ask("garage door", space.root, profile="quality")
    assert (answer.profile, answer.embedded) == ("balanced", 45)
    assert re.search(r"0 of them have .* segments.*`hayfork index --semantic`", *answer.notes)
    # Another profile neither waits for them nor speaks of them.
    space.write("new.py", "fresh()\n")
    assert (best(space, "fresh", "balanced"), segments_sent(model)) == ("new.py", 0)

    assert hayfork.index_semantic(space.root).embedded == 45
    forget_cache()
    assert best(space, "garage door", "quality") == "shop/garage.py"
    assert (segments_sent(model), len(stored(space)["segment keys"])) == (40, 46)


def test_a_server_makes_the_segments_after_the_first_question_that_wants_them(space, model):
    write_many(space)
    hayfork.index_semantic(space.root)
    space.serve()
    assert "in the background" in hayfork.ask("garage", space.root, profile="quality").notes[0]
    wait_until(lambda: len(stored(space)["segment keys"]) == 45, "their sidecar")
    assert (best(space, "garage door", "quality"), segments_sent(model)) == ("shop/garage.py", 40)


def test_another_index_takes_cached_segments_only_if_it_wants_them(space, model, tmp_path):
    write_many(space)
    hayfork.ask("garage", space.root, profile="quality", index_path=tmp_path / "other")
    hayfork.index_semantic(space.root, index_path=tmp_path / "other")
    hayfork.index_semantic(space.root)
    assert not len(stored(space)["segment rows"])
    assert (best(space, "garage door", "quality"), segments_sent(model)) == ("shop/garage.py", 40)


def test_stored_codes_outlast_a_moment_when_the_tree_is_small(space, model, rg):
    settings = load_settings(exact_chunks=4)
    index = searcher_of(space, rg, has_server=False)
    with contextlib.closing(index):
        for _ in range(2):  # the first question makes no vectors
            ask_with(index, Question("car"), settings)
        forget_cache()
        vectors = index.vectors(ModelClient(settings), settings)
        catalog = ChunkSnapshot(index.location.semantic_folder).catalog
        assert vectors.coverage(replace(catalog, keys=catalog.keys[:2])).embedded == 0
        assert vectors.coverage(catalog).embedded == 5


def test_a_files_vector_is_the_mean_of_its_chunks(space, model):
    for path in list(space.root.glob("*/*.*")):
        path.unlink()
    space.write("long.py", "".join(f"def f{n}():\n" + f"    word{n}()\n" * 90 for n in range(4)))
    hayfork.index_semantic(space.root)
    arrays = stored(space)
    total = arrays["chunk rows"].sum(axis=0)
    assert len(arrays["chunk rows"]) > 1
    assert np.allclose(arrays["document rows"], [total / np.linalg.norm(total)], atol=1e-6)


def test_a_branch_or_a_worktree_embeds_only_new_text(space, model, tmp_path):
    assert hayfork.index_semantic(space.root).embedded == 5
    original = (space.root / "shop/garage.py").read_text()
    for text, new in [("def moor_boat(): pass\n", 1), (original, 0)]:
        space.write("shop/garage.py", text)
        assert hayfork.index_semantic(space.root).embedded == new
        assert len(stored(space)["chunk keys"]) == 5
    model.texts.clear()
    shutil.copytree(space.root, tmp_path / "worktree")
    first = hayfork.ask("garage door", tmp_path / "worktree")
    assert (first.profile, first.embedded) == ("balanced", 5)
    assert model.times_sent("def") == 0


def test_another_models_vectors_are_never_used(space, model, monkeypatch):
    space.fill(40)
    hayfork.index_semantic(space.root)
    with WordModel(dimensions=96) as other, monkeypatch.context() as patch:
        patch.setenv("HAYFORK_ENDPOINT", other.env["HAYFORK_ENDPOINT"])
        answer = hayfork.ask("garage door", space.root)
        assert (answer.profile, answer.embedded) == ("lexical", 0)
        assert "0/45 chunks" in answer.notes[0]
        assert hayfork.index_semantic(space.root).embedded == 45
        assert stored(space)["chunk rows"].shape == (45, 96)
    assert best(space, "garage door") == "shop/garage.py"  # from the cache


def test_questions_keep_others_sidecars_within_a_limit_and_a_build_keeps_its_own(
    space, model, monkeypatch
):
    def kept():
        return sorted(file.stem[-2:] for file in sidecar_of(space).parent.glob("*-*.hf"))

    hayfork.index_semantic(space.root)
    for limit in range(10, 15):
        monkeypatch.setenv("HAYFORK_EXACT_CHUNKS", str(limit))
        best(space, "garage door")
    assert kept() == ["11", "12", "13", "14"]
    hayfork.index_semantic(space.root)
    assert kept() == ["14"]


def test_a_damaged_sidecar_is_made_again(space, model):
    hayfork.index_semantic(space.root)
    os.truncate(sidecar_of(space), 700)
    assert best(space, "garage door") == "shop/garage.py"
    assert len(stored(space)["chunk keys"]) == 5


def test_excluded_content_never_reaches_the_model(space, model, monkeypatch):
    monkeypatch.setenv("HAYFORK_CONTENT_EXCLUDE", "garage.*")
    assert hayfork.index_semantic(space.root).chunks == 4
    assert model.times_sent("drive") == 0


@pytest.mark.parametrize(
    ("event", "name"),
    [("open", "new.py"), ("os.utime", "-20000.hf.staging"), ("os.rename", "-20000.hf.staging")],
    ids=["inside the store's transaction", "before the sync", "before the rename"],
)
def test_a_kill_during_publication_leaves_a_working_index(space, model, event, name):
    hayfork.index_semantic(space.root)
    before = sidecar_of(space).read_bytes()
    space.write("first.py", "def moor_boat(harbour): pass\n")
    space.write("new.py", "def fly_kite(wind): pass\n")
    build = start_interrupted(space, signal.SIGKILL, event, name, "index", "--semantic")
    assert build.wait() == -signal.SIGKILL
    assert sidecar_of(space).read_bytes() == before
    forget_cache()
    model.texts.clear()
    assert best(space, "garage door") == "shop/garage.py"
    assert best(space, "kite wind") == "new.py"
    assert model.times_sent("drive") == 0
    assert hayfork.index_semantic(space.root).chunks == 7
    assert not list(space.folder.rglob("*.staging"))


def test_a_search_is_served_while_a_build_is_about_to_publish(space, model):
    hayfork.index_semantic(space.root)
    space.write("new.py", "def fly_kite(wind): pass\n")
    words = "os.rename", "-20000.hf.staging", "index", "--semantic"
    with start_interrupted(space, signal.SIGSTOP, *words) as build:
        os.waitpid(build.pid, os.WUNTRACED)
        try:
            assert best(space, "garage door") == "shop/garage.py"
            assert best(space, "kite wind") == "new.py"
        finally:
            build.send_signal(signal.SIGCONT)
    assert build.returncode == 0
    assert len(stored(space)["chunk keys"]) == 6


def test_a_search_shows_nothing_stale_while_a_writer_is_stuck(space, model, monkeypatch):
    hayfork.index_semantic(space.root)
    monkeypatch.setattr("hayfork.semantic.indexing.indexer._STALLED_SECONDS", 0.2)
    space.write("shop/garage.py", "def moor_boat(): pass\n")
    words = "open", "garage.py", "index", "--semantic"
    with start_interrupted(space, signal.SIGSTOP, *words) as build:
        os.waitpid(build.pid, os.WUNTRACED)
        try:
            answer = hayfork.ask("garage door or basket", space.root)
        finally:
            build.send_signal(signal.SIGCONT)
    assert answer.hits[0].path == "shop/basket.py"
    assert "shop/garage.py" not in [hit.path for hit in answer.hits]
    assert "1 of 5 files are not read yet" in answer.notes[0]


def build_without_shop(space):
    space.run(HAYFORK, "index", "--semantic", env={"HAYFORK_CONTENT_EXCLUDE": "shop/"})


def test_a_question_keeps_its_snapshot_while_a_build_drops_files(space, model, monkeypatch):
    search = answering.search
    monkeypatch.setattr(
        answering, "search", lambda *each: build_without_shop(space) or search(*each)
    )
    answer = hayfork.ask("basket", space.root, profile="lexical")
    assert (answer.hits[0].path, answer.notes) == ("shop/basket.py", ())


def test_files_that_a_build_drops_just_before_the_snapshot_are_owned_up_to(
    space, model, monkeypatch
):
    view = Indexer._view
    monkeypatch.setattr(Indexer, "_view", lambda *each: build_without_shop(space) or view(*each))
    answer = hayfork.ask("basket", space.root, profile="lexical")
    assert "2 of 5 files are not read yet" in answer.notes[0]


def embedded(key):
    vector = np.full(64, key, np.float32)
    return Embedded(key, vector, Quantizer(64).encode([vector] * 3))


def test_the_cache_is_bounded_and_keeps_what_is_used():
    cache, file = EmbeddingCache(IDENTITY, 300_000), Path(cache_folder(), "embeddings")
    cache.put([embedded(key) for key in range(400)])
    with sqlite3.connect(file / "cache.sqlite") as database:
        database.execute("UPDATE embeddings SET used_day = used_day - 1")
    assert cache.get([7])[0].vector[0] == 7
    cache.put([embedded(key) for key in range(400, 800)])
    assert sorted(each.key for each in cache.get([0, 7, 8, 400, 799])) == [7, 400, 799]
    assert EmbeddingCache(replace(IDENTITY, fingerprint="1" * 16), 300_000).get([7]) == []
    database.close()
    cache.close()
    assert (file / "cache.sqlite").stat().st_size <= 300_000


def test_a_cache_of_the_second_version_is_kept():
    with contextlib.closing(EmbeddingCache(IDENTITY, 1 << 20)) as cache:
        cache.put([embedded(5)])
        cache.close()
        file = Path(cache_folder(), "embeddings/cache.sqlite")
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.execute(f"PRAGMA user_version = {2 << 8 | 1}")
        assert [each.key for each in cache.get([5])] == [5]


@pytest.mark.parametrize("harm", ["a flipped bit", "garbage", "a newer format", "deletion"])
def test_a_harmed_cache_misses_and_then_works(harm):
    cache = EmbeddingCache(IDENTITY, 1 << 20)
    file = Path(cache_folder(), "embeddings/cache.sqlite")
    cache.put([embedded(5)])
    cache.close()
    data, vector = file.read_bytes(), embedded(5).vector.tobytes()
    if harm == "deletion":
        forget_cache()
    else:
        harmed = {
            "a flipped bit": data.replace(vector, b"\1" + vector[1:]),
            "garbage": b"garbage" * 1000,
            "a newer format": data[:60] + (9 << 8).to_bytes(4) + data[64:],
        }
        file.write_bytes(harmed[harm])
    assert cache.get([5]) == []
    cache.put([embedded(5)])
    assert np.array_equal(cache.get([5])[0].segments, embedded(5).segments)


def test_background_work_that_is_closed_while_it_gives_way_ends(space, rg):
    before, has_given_way = set(threading.enumerate()), threading.Event()
    index, settings = searcher_of(space, rg, has_server=True), load_settings()
    background = BackgroundIndexer(index, lambda: has_given_way.set() or True)
    (thread,) = set(threading.enumerate()) - before
    background.work_for(Job(Rules.of(settings), lambda: settings), vectors=False)
    has_given_way.wait()
    background.close()
    wait_until(lambda: not thread.is_alive(), "its thread has ended")


def test_a_server_switches_to_the_kernel_for_many_codes_and_answers_alike(space, model, rg):
    for number in range(2000):
        space.write(f"many/f{number}.py", f"def word{number}(): pass\n")
    settings = load_settings(exact_chunks=4)
    index = searcher_of(space, rg, has_server=True)
    with contextlib.closing(BackgroundIndexer(index, lambda: False)) as background:
        index.left_out((), Rules.of(settings), None)
        background.work_for(Job(Rules.of(settings), lambda: settings), vectors=True)
        wait_until(
            lambda: background.progress.get("semantic_embedded") == 2005, "every chunk is embedded"
        )
        assert index.scan is kernels.scan
        question = Question("garage door", profile="fast", limit=1)
        (by_kernel,) = ask_with(index, question, settings).hits
        index.scan = Quantizer.scores
        (by_numpy,) = ask_with(index, question, settings).hits
    assert by_kernel.path == by_numpy.path == "shop/garage.py"
    assert by_kernel.score == pytest.approx(by_numpy.score, rel=0.02)
