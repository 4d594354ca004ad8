"""Embedding on a real Dask cluster of two workers, which have neither the tree nor the hub."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client
from models.support import (
    QUESTION,
    QUESTION_NOTE,
    SOURCES,
    all_rows,
    client,
    code_passages,
    free_port,
    hayfork,
    running,
)
from workspace import HAYFORK, wait_until

from hayfork.models.cluster import embedder as cluster_module
from hayfork.models.cluster.embedder import ClusterEmbedder
from hayfork.models.interface import ModelUnavailableError
from hayfork.system.errors import HayforkError
from hayfork.system.paths import cache_folder
from hayfork.system.settings import load_settings


@pytest.fixture
def cluster(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    scheduler = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", address]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "workers")}
    with contextlib.ExitStack() as cleanup:

        def add_worker():
            command = [
                *worker,
                *quiet,
                "--no-nanny",
                "--nthreads",
                1,
                "--local-directory",
                tmp_path,
            ]
            return cleanup.enter_context(running(command, env=env))

        cleanup.enter_context(running([*scheduler, *quiet], env=env))
        workers = [add_worker(), add_worker()]
        watcher = cleanup.enter_context(Client(address, timeout=120, set_as_default=False))
        watcher.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, workers=workers, watcher=watcher)


def test_build_that_loses_a_worker_equals_a_local_build(real_model, cluster, space, tmp_path):
    for number in range(60):
        for name, text in SOURCES.items():
            space.write(f"part{number}/{name}", text.replace("def ", f"def v{number}_") * 2)

    def answers():
        done = space.run(HAYFORK, "ask", "--json", "--profile", "quality", "-n", "50", QUESTION)
        assert (done.returncode, done.stderr.decode()) == (0, f"hayfork: {QUESTION_NOTE}\n")
        return json.loads(done.stdout)

    def want_segments():
        env = {"HAYFORK_EMBED_PAUSED": "true"}
        assert space.run(HAYFORK, "ask", "--profile", "quality", QUESTION, env=env).returncode == 0

    want_segments()
    command = [HAYFORK, "index", "--semantic", "--cluster", cluster.address]
    with running(command, cwd=space.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as build:
        victim = cluster.workers[0]
        pids = cluster.watcher.run(os.getpid)
        (address,) = (address for address, pid in pids.items() if pid == victim.pid)

        def is_working():
            assert build.poll() is None, build.stderr.read()
            return cluster.watcher.processing().get(address)

        wait_until(is_working, "the worker has tasks")
        victim.kill()
        stdout, stderr = build.communicate()
    assert (build.returncode, stderr) == (0, b"")
    assert b"(180 embedded now" in stdout
    assert "not running" in hayfork("model", "status").stdout  # nothing was embedded here
    assert not (tmp_path / "workers").exists()
    from_cluster = answers()

    for name in set(os.listdir(cache_folder())) - {"models"}:
        shutil.rmtree(os.path.join(cache_folder(), name))
    want_segments()
    assert b"(180 embedded now" in space.index("--semantic").stdout
    assert answers() == from_cluster


def test_builds_share_a_cluster_and_leave_nothing_on_it(
    llama_model, cluster, monkeypatch, model_store
):
    passages = code_passages()
    expected = all_rows(client().embed_documents(passages))
    path = os.path.dirname(model_store.llama_server()) + os.pathsep + os.environ["PATH"]
    cluster.watcher.run(lambda: os.environ.update(PATH=path))

    with ClusterEmbedder(cluster.address, load_settings()) as longer:
        assert longer.identity == client().identity
        ClusterEmbedder(cluster.address, load_settings()).close()
        np.testing.assert_allclose(all_rows(longer.embed_documents(passages)), expected, atol=1e-5)
    plugins = cluster.watcher.run(lambda dask_worker: list(dask_worker.plugins))
    assert "hayfork" not in str(plugins)

    monkeypatch.setattr(cluster_module, "_NO_WORKERS_SECONDS", 1)
    monkeypatch.setattr(cluster_module, "_POLL_SECONDS", 0.2)
    with ClusterEmbedder(cluster.address, load_settings()) as deserted:
        for worker in cluster.workers:
            worker.kill()
        with pytest.raises(ModelUnavailableError, match="has had no workers"):
            deserted.embed_documents(passages)


def test_cluster_that_cannot_be_used_is_named(real_model, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 1)
    for address in (f"tcp://127.0.0.1:{free_port()}", "nonsense://"):
        with pytest.raises(ModelUnavailableError, match=f"Dask cluster at {address} failed"):
            ClusterEmbedder(address, load_settings())
    with pytest.raises(HayforkError, match="cannot be used with an endpoint"):
        ClusterEmbedder("tcp://127.0.0.1:1", load_settings(endpoint="http://127.0.0.1:1"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HayforkError, match="`cluster` extra"):
        ClusterEmbedder("tcp://127.0.0.1:1", load_settings())


def test_faulty_address_ends_the_command_with_one_line(real_model, space):
    space.write("a.py", "x = 1\n")
    done = hayfork("index", "--semantic", "--cluster", "nonsense://x", space.root)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
