"""`ask` through a tree's server: fresh answers, and the work that goes on in the background."""

import itertools
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from asking import WordModel, ask, write_project
from workspace import HAYFORK, Workspace, has_ended, kill, wait_until

import hayfork
from hayfork.system.paths import SEMANTIC_NAME

# Fails if the command has to load anything to answer for itself.
ONLY_RELAY = (
    "import sys; sys.modules['argparse'] = None; from hayfork import entry;"
    "entry.main(subcommands=True)"
)


@pytest.fixture
def model(space):
    with WordModel() as model:
        write_project(space).env |= model.env
        yield model


def relayed(space, *words, **options):
    done = space.run(sys.executable, "-c", ONLY_RELAY, "ask", *words, **options)
    assert b"Traceback" not in done.stderr
    return done


def files_with(space, word, **options):
    lines = relayed(space, "--lexical", "-qn99", word, **options).stdout.decode().splitlines()
    return sorted(line.partition(":")[0] for line in lines)


def wait_for_vectors(space, chunks):
    def is_done():
        status = space.status()
        return status.semantic_embedded == status.semantic_chunks == chunks

    wait_until(is_done, "the vectors are made")


def test_the_first_question_starts_a_server_that_makes_the_vectors(real_model, space):
    write_project(space).env["HAYFORK_AUTOSTART"] = "1"
    first = ask(space, "total price")
    assert (first["profile"], first["paths"][0]) == ("lexical", "shop/basket.py")
    assert "0/5 chunks" in first["said"]
    assert "background" in first["said"]
    wait_for_vectors(space, 5)
    assert b"5/5 chunks embedded" in space.run(HAYFORK, "status").stdout
    done = relayed(space, "-qn1", "automobile storage")
    assert done.stdout == b"shop/garage.py:1-3\n"
    assert done.stderr == b'hayfork: no file that was searched has "automobile" or "storage"\n'
    space.write("zoo.py", "def feed_lions(keeper, meat):\n    keeper.throw(meat)\n")
    assert relayed(space, "-qn1", "--profile=fast", "wild animals eating").stdout == b"zoo.py:1-2\n"


def test_the_server_prints_what_the_command_would(space, model, tmp_path, monkeypatch):
    space.index("--semantic")
    cases = [
        (["basket"], "."),
        (["--json", "--profile=quality", "garage door"], "shop"),
        (["--explain", "--color=always", "request", str(space.root / "net")], tmp_path),
        (["-n0", "basket"], "."),
        (["   "], "."),
    ]
    alone = [space.run(HAYFORK, "ask", *words, cwd=cwd) for words, cwd in cases]
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    answer = hayfork.ask("garage door", space.root)
    space.serve()
    for (words, cwd), wanted in zip(cases, alone, strict=True):
        done = relayed(space, *words, cwd=cwd)
        assert (done.returncode, done.stdout) == (wanted.returncode, wanted.stdout)
        assert done.stderr == wanted.stderr
    assert hayfork.ask("garage door", space.root) == answer
    with pytest.raises(hayfork.HayforkError, match="klingon"):
        hayfork.ask("garage door", space.root, languages=["klingon"])
    assert b"examples:" in space.run(HAYFORK, "ask", "--help").stdout
    with space.frozen():
        assert space.run(HAYFORK, "ask", "basket").stdout == alone[0].stdout


@pytest.mark.parametrize("flags", [[], ["--no-watch"]])
def test_every_answer_reflects_the_latest_edit(space, flags):
    space.fill()
    ask(space, "--lexical", "padding")
    space.serve(*flags)
    rng, files, ignored = random.Random(0), {}, None
    for step in range(60):
        name = f"{rng.choice('ab')}/{rng.choice('xyz')}.txt"
        action = rng.choice(["write"] * 4 + ["remove", "move", "ignore", "settle"])
        if action == "write":
            files[name] = rng.choice(["apple", "lemon"])  # of one size
            space.write(name, files[name])
        elif action == "remove" and name in files:
            space.remove(name)
            del files[name]
        elif action == "move" and (space.root / "a").exists():
            shutil.rmtree(space.root / "b", ignore_errors=True)
            (space.root / "a").rename(space.root / "b")
            files = {f"b{path[1:]}": text for path, text in files.items() if path[0] == "a"}
        elif action == "ignore":
            space.write(".gitignore", ignored := name)
        if step % 5 == 0:
            space.settle()  # the text index has taken the change in, and no longer doubts it
        wanted = sorted(path for path, text in files.items() if text == "apple" and path != ignored)
        assert files_with(space, "apple") == wanted, (step, action)


def test_each_asker_gets_its_own_settings(space):
    ask(write_project(space), "--lexical", "basket")
    space.serve()
    both = ["shop/basket.py", "tests/test_basket.py"]
    for name in ("HAYFORK_CONTENT_EXCLUDE", "HAYFORK_ASK_EXCLUDE"):
        assert files_with(space, "basket", env={name: "shop/"}) == both[1:]
        assert files_with(space, "basket") == both
    with space.frozen():  # so that this one writes to the store behind the server's back
        ask(space, "--lexical", "basket", env={"HAYFORK_CONTENT_EXCLUDE": "shop/"})
    assert files_with(space, "basket") == both
    with space.frozen():  # or it may refill the folder while that is being emptied
        shutil.rmtree(space.folder / SEMANTIC_NAME)
    assert sorted(ask(space, "--lexical", "basket")["paths"]) == both
    assert files_with(space, "basket") == both


@pytest.mark.parametrize("served", [True, False])
def test_a_question_keeps_its_settings_when_another_overtakes_it(space, model, served):
    space.index("--semantic")
    if served:
        space.serve()
    names, rules = (
        ("HAYFORK_CONTENT_EXCLUDE", "HAYFORK_ASK_EXCLUDE"),
        [("shop/", ""), ("", "shop/")],
    )
    for number, (name, (mine, theirs)) in enumerate(itertools.product(names, rules)):
        model.gate.clear()
        model.held.clear()
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(ask, space, f"gated basket {number}", env={name: mine})
            try:
                assert model.held.wait(60)  # it has read the tree, and waits for its vector
                quick = ask(space, "--lexical", "basket", env={name: theirs})
            finally:
                model.gate.set()
        assert ("shop/basket.py" in quick["paths"]) == (not theirs), name
        assert ("shop/basket.py" in slow.result()["paths"]) == (not mine), name


def test_searches_are_served_while_a_new_model_embeds_everything_again(space, model):
    for number in range(50):
        space.write(f"many/{number}.txt", f"gated {number}\n")
    space.index("--semantic")
    space.serve()
    assert ask(space, "garage door")["profile"] == "balanced"
    with WordModel(dimensions=96) as other:
        other.gate.clear()
        space.env |= other.env
        assert ask(space, "garage door")["embedded"] == 0
        assert other.held.wait(60)
        during = ask(space, "garage door")
        assert during["paths"][0] == "shop/garage.py"
        assert f"{during['embedded']}/55 chunks" in during["said"]
        other.gate.set()
        wait_for_vectors(space, 55)
        after = ask(space, "--profile=fast", "garage door")
        assert (after["profile"], after["paths"][0], after["said"]) == (
            "fast", "shop/garage.py", "",
        )  # fmt: skip


def test_the_next_question_resumes_where_a_killed_one_stopped(space, model):
    space.write("a.txt", "gated\n")  # asked about, so read first and embedded last
    space.fill(100)
    model.gate.clear()
    space.serve(env={"HAYFORK_MAX_CPU": "50"})
    ask(space, "gated")
    assert model.held.wait(60)
    assert space.status().semantic_embedded
    space.kill()
    sent = model.times_sent("drive")
    assert sent
    model.gate.set()
    space.serve()
    ask(space, "gated")
    wait_for_vectors(space, 106)
    assert model.times_sent("drive") == sent


def test_edits_are_embedded_without_a_question(space, model):
    space.serve()
    ask(space, "basket")
    wait_for_vectors(space, 5)
    space.fill(50)
    wait_for_vectors(space, 55)


def test_a_missing_model_is_reported_by_answers_and_status(space):
    write_project(space).serve()
    ask(space, "basket")
    wait_until(lambda: "download" in "".join(space.status().notes), "the fault is known")
    done = relayed(space, "-qn1", "total price")
    assert done.stdout == b"shop/basket.py:1-2\n"
    assert b"download" in done.stderr


def test_questions_and_navigation_are_the_work_of_other_processes(space):
    ask(write_project(space), "--lexical", "basket")
    server = psutil.Process(space.serve().pid)
    assert (space.status().semantic_model, server.children()) == (None, [])
    assert files_with(space, "basket")
    assert b"route: direct" in space.run(HAYFORK, "--explain", "--def", "park_car").stderr
    assert not [each for each in server.memory_maps() if "tree_sitter" in each.path]
    workers = server.children()
    assert len(workers) == 2
    for worker in workers:
        kill(worker.pid)
    assert files_with(space, "basket")
    assert b"route: direct" in space.run(HAYFORK, "--explain", "--def", "park_car").stderr
    workers = server.children()
    space.kill()
    wait_until(lambda: all(has_ended(each.pid) for each in workers), "the workers have ended")


def test_a_question_just_after_a_stop_is_not_sent_to_a_worker_that_is_ending(space, tmp_path):
    write_project(space)
    with Workspace(tmp_path / "other") as other:
        server = psutil.Process(other.load_for_ask())
        for _ in range(3):
            space.load_for_ask()
            assert files_with(space, "basket")
            assert len(server.children()) == 1
            hayfork.stop(space.root)
            assert server.children() == []
