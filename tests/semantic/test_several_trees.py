"""A question about several trees is answered as one index over them all would answer it."""

import contextlib
import os
import sqlite3
from itertools import permutations

import pytest
from asking import WordModel, ask
from workspace import HAYFORK, Workspace, wait_until

import hayfork
from hayfork.semantic.store.schema import FILE_NAME
from hayfork.workspace.location import TreeLocation

# Two folders deep, a passage's header is the same from either root, and so is its vector.
FILES = {
    "billing/src/core/invoice.py": 'def send_invoice(order):\n    """Retry until it is paid."""\n',
    "billing/src/core/tax.py": "def tax_of(order):\n    return order.price * RATE\n",
    "mail/src/core/retry.py": "def retry(send):\n    raise GaveUp('no more attempts are left')\n",
    "mail/src/core/queue.py": "def drain(queue):\n    for order in queue:\n        send(order)\n",
    "web/src/core/cart.ts": "export function price(order: Order) { return order.total }\n",
}
NAMES = ["billing", "mail", "web"]
QUESTIONS = [
    "price of an order",
    "mail order",
    "retry",
    'It fails\n  File "/srv/core/retry.py", line 2, in retry\nError: no more attempts are left',
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def found(query, paths, **options):
    return sorted(hit.path for hit in hayfork.ask(query, paths, profile="lexical", **options).hits)


@pytest.fixture
def work(tmp_path):
    """A plain folder of three repositories."""
    with contextlib.ExitStack() as cleanup:
        spaces = [cleanup.enter_context(Workspace(tmp_path / "work" / name)) for name in NAMES]
        write(tmp_path / "work", FILES)
        yield tmp_path / "work", spaces


@pytest.fixture
def model(monkeypatch):
    with WordModel() as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.mark.parametrize("profile", ["lexical", "balanced", "quality"])
def test_trees_in_any_order_rank_as_one_index_does(model, work, tmp_path, profile):
    folder, _ = work
    hayfork.index_semantic(folder, index_path=tmp_path / "whole")
    for query in QUESTIONS:
        whole = hayfork.ask(query, folder, profile=profile, index_path=tmp_path / "whole")
        assert (bool(whole.hits), whole.profile) == (True, profile)
        for paths in [folder, *permutations(folder / name for name in NAMES)][::2]:
            answer = hayfork.ask(query, paths, profile=profile)
            assert [(hit.path, hit.line, hit.text) for hit in answer.hits] == [
                (hit.path, hit.line, hit.text) for hit in whole.hits
            ]
            scores = [hit.score for hit in answer.hits]
            assert scores == pytest.approx([hit.score for hit in whole.hits], abs=1e-4)
            assert (answer.root, answer.chunks, answer.notes) == (str(folder), 5, whole.notes)
    assert [TreeLocation.at(folder / name).is_indexed() for name in ["", *NAMES]] == [0, 1, 1, 1]


def test_paths_globs_and_languages_narrow_each_tree(work):
    folder, _ = work
    paths = [folder / "billing/src/core/tax.py", folder / "web"]
    assert found("order", paths) == ["billing/src/core/tax.py", "web/src/core/cart.ts"]
    assert found("order", folder, globs=["mail/**"]) == ["mail/src/core/queue.py"]
    assert found("order", folder, languages=["ts"]) == ["web/src/core/cart.ts"]


def test_a_chosen_index_folder_is_for_one_tree(work, tmp_path):
    with pytest.raises(hayfork.HayforkError, match="one tree at a time"):
        found("order", [work[0] / "mail", work[0] / "web"], index_path=tmp_path / "index")


def test_a_plain_folders_own_files_are_searched_once_and_its_rules_hold(work):
    folder, _ = work
    write(folder, {"notes.md": "order\n", ".private/.git/HEAD": "", ".private/a.py": "order\n"})
    write(folder, {"web/vendored/lib.ts": "order\n"})
    everything = sorted({*FILES, "notes.md"} - {"mail/src/core/retry.py"})
    for _ in range(2):
        assert found("order", folder) == everything
    assert TreeLocation.at(folder / "mail").is_indexed()
    assert list(hayfork.left_out(folder)) == [".private/a.py", "web/vendored/lib.ts"]
    for rule in ("/billing/src/core/tax.py", "/src/core/tax.py"):
        left = found("order", folder, content_exclude=[rule])
        assert set(everything) - set(left) == {"billing/src/core/tax.py"}
    with contextlib.closing(sqlite3.connect(store_of(folder))) as store:
        assert store.execute("SELECT path FROM files").fetchall() == [(b"notes.md",)]


@pytest.mark.parametrize("start", ["", "/web"], ids=["repository", "folder"])
def test_the_settings_globs_are_read_from_a_plain_folder_too(work, monkeypatch, start):
    folder, _ = work
    write(folder, {f"web/{name}.ts": "walnut\n" for name in ("vendored/lib", "old/a", "new/a")})
    monkeypatch.setenv("HAYFORK_ASK_INCLUDE", f"{start}/vendored/")
    monkeypatch.setenv("HAYFORK_ASK_EXCLUDE", f"{start}/old/")
    assert found("walnut", folder) == ["web/new/a.ts", "web/vendored/lib.ts"]


def test_a_plain_folders_rules_hold_in_a_folder_that_its_repository_ignores(work):
    folder, _ = work
    write(folder, {"web/.gitignore": "out/\n", "web/out/a.ts": "hay\n", "web/out/key.ts": "hay\n"})
    paths = [folder, folder / "web/out"]
    assert found("hay", paths, content_exclude=["/web/out/key.ts"]) == ["web/out/a.ts"]


def store_of(root):
    return TreeLocation.at(root).semantic_folder / FILE_NAME


@pytest.mark.parametrize("inner", ["libs/core", "vendor/core", "ignored/core"])
@pytest.mark.parametrize("outer", ["src", "."])
def test_a_submodule_is_searched_once_with_the_tree_around_it(space, inner, outer):
    write(space.root, {f"{inner}/.git": "gitdir: ../../.git/modules/core\n"})
    write(space.root, {".gitignore": "ignored/\n", "src/a.py": "hay\n", f"{inner}/b.py": "hay\n"})
    for paths in permutations([space.root / inner, space.root / outer]):
        assert found("hay", paths) == sorted([f"{inner}/b.py", "src/a.py"])


def test_a_path_that_fails_hides_no_others_results(work, home):
    folder, (billing, *_) = work
    (folder / "empty").mkdir()
    TreeLocation.at(folder / "web").index_folder.parent.mkdir(parents=True, exist_ok=True)
    TreeLocation.at(folder / "web").index_folder.touch()  # so no index can be made
    paths = [folder / name for name in ("gone", "empty", "web", "billing", "mail")]
    answer = hayfork.ask("order", [*paths, home], profile="lexical")
    assert {hit.path.partition("/")[0] for hit in answer.hits} == {"billing", "mail"}
    unwritable = f"{folder}/web was not searched: cannot write"
    for said in ("gone: No such file", "nothing to search", unwritable, "home directory"):
        assert sum(said in note for note in answer.notes) == 1, said
    TreeLocation.at(folder / "web").index_folder.unlink()
    done = billing.run(HAYFORK, "ask", "--lexical", "-l", "drain queue", "gone", "../mail", ".")
    assert (done.returncode, done.stdout) == (2, b"../mail/src/core/queue.py\n")
    assert b"gone: No such file" in done.stderr


def test_a_damaged_store_is_rebuilt_and_the_others_are_left_alone(work):
    folder, _ = work
    right, sound = found("order", folder), store_of(folder / "web").stat().st_ino
    with contextlib.closing(sqlite3.connect(store_of(folder / "mail"))) as store, store:
        store.execute("DELETE FROM chunks")
    with store_of(folder / "web").open("rb"):  # so that its inode is not used again
        assert (found("order", folder), store_of(folder / "web").stat().st_ino) == (right, sound)


def test_hayfork_serve_neither_answers_for_other_trees_nor_holds_them_up(work):
    _, (billing, mail, _) = work
    mail.serve()
    right = ["../mail/src/core/retry.py", "src/core/invoice.py"]
    assert ask(billing, "--lexical", "retry", ".", "../mail")["paths"] == right
    with mail.frozen():
        assert ask(billing, "--lexical", "retry", ".", "../mail")["paths"] == right


def test_the_server_answers_for_several_trees_as_the_command_would(work):
    _, (billing, *_) = work
    alone = ask(billing, "--lexical", "retry", cwd="..")
    assert ask(billing, "--lexical", "retry", cwd="..", env={"HAYFORK_AUTOSTART": "1"}) == alone
    assert len({space.status().pid for space in work[1]} - {None}) == 1
    billing.write("new.py", "def retry(): ...\n")
    assert "billing/new.py" in ask(billing, "--lexical", "retry", cwd="..")["paths"]


def test_a_plain_folder_has_only_the_files_outside_its_repositories_embedded(model, work):
    folder, (billing, *_) = work
    write(folder, {f"{n}.txt": f"loose {n}\n" for n in range(40)})
    billing.env["HAYFORK_AUTOSTART"] = "1"
    assert ask(billing, "drain", cwd="..")["paths"] == ["mail/src/core/queue.py"]
    wait_until(lambda: hayfork.status(folder).semantic_embedded >= 40, "it has embedded")
    assert (hayfork.status(folder).semantic_chunks, model.times_sent("drain")) == (40, 0)
    assert ask(billing, "drain", cwd="..")["embedded"] == 45


def test_many_trees_get_their_vectors_two_at_a_time(model, work, monkeypatch):
    folder, spaces = work
    for space in spaces:
        write(space.root, {f"{n}.txt": f"gated {space.root.name} {n}\n" for n in range(40)})
    monkeypatch.setenv("HAYFORK_AUTOSTART", "1")
    monkeypatch.setenv("HAYFORK_MAX_CPU", "100")
    model.gate.clear()
    hayfork.ask("order", folder)
    wait_until(model.held.is_set, "the server embeds")
    assert hayfork.ask("order", folder).hits
    assert spaces[2].status().semantic_files == 0
    model.gate.set()
    for space in spaces:
        wait_until(lambda space=space: space.status().semantic_embedded > 40, "it is embedded")
        answer = hayfork.ask("order", folder)
    assert (answer.embedded, answer.chunks) == (125, 125)


def test_many_trees_fit_a_low_limit_on_open_files(space):
    for number in range(30):
        write(space.root.parent / f"many/{number}", {".git/HEAD": "", "a.txt": "hay\n"})
    command = f"ulimit -Sn 64 && exec {HAYFORK} ask --lexical -l -n 99 hay ../many"
    done = space.run("sh", "-c", command)
    assert (len(os.fsdecode(done.stdout).splitlines()), done.stderr) == (30, b"")
