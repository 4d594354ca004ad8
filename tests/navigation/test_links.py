"""--callers and --impls, from the command line, from Python and as an agent's tool."""

import json

import pytest
from workspace import HAYFORK

import hayfork
from hayfork.navigation import work

STORES = """\
class Store:
    def save(self): ...
class Disk(Store):
    def __init__(self): ...
    def save(self): ...
class Cached(Disk):
    pass
class Mirrored(Cached):
    def save(self): ...
class Draft:
    def save(self): ...
"""
APP = """\
from stores import Disk, Draft, Store
def flush(disk: Disk):
    disk.save()
    disk.save()
def sync(store: Store):
    store.save()
def keep(draft: Draft):
    draft.save()
def guess(anything):
    anything.save()
def close():
    flush(Disk())
    guess(1)
def main():
    close()
"""


@pytest.fixture
def project(space):
    space.write("stores.py", STORES)
    space.write("app.py", APP)
    return space


def rows(found):
    return [(each.depth, each.name, each.match) for each in found.results]


def test_callers_are_a_tree_that_leaves_out_another_symbols(project):
    done = project.run(HAYFORK, "--callers", "Disk.save", "--levels", "3")
    assert done.stdout.decode().splitlines() == [
        "app.py:3:  flush  [call]",
        "app.py:12:    close  [call]",
        "app.py:15:      main  [call]",
        "app.py:6:  sync  [call, via Store.save]",
        "app.py:10:  guess  [call, maybe]",
    ]
    first = project.run(HAYFORK, "--callers", "Disk.save", "--json").stdout.splitlines()
    assert [(each["name"], each["sure"]) for each in map(json.loads, first)] == [
        ("flush", True), ("sync", False), ("guess", False),
    ]  # fmt: skip


def test_a_constructor_is_called_by_its_class(project):
    assert rows(hayfork.find_callers("Disk.__init__", cwd=project.root)) == [(1, "close", "sure")]


def test_recursion_ends(space):
    space.write("a.py", "def even(n):\n    odd(n)\ndef odd(n):\n    even(n)\n    odd(n)\n")
    assert rows(hayfork.find_callers("even", cwd=space.root, levels=20)) == [
        (1, "odd", "sure"), (2, "even", "sure"), (2, "odd", "sure"),
    ]  # fmt: skip


def test_an_answer_sees_the_last_edit(project):
    project.serve()
    for name in ("first", "second"):
        project.write("late.py", f"from app import main as start\ndef {name}():\n    start()\n")
        done = project.run(HAYFORK, "--callers", "main")
        assert done.stdout.decode() == f"late.py:3:  {name}  [call]\n"


def test_an_inherited_member_is_found(project):
    (found,) = hayfork.find_definitions("Cached.save", cwd=project.root).results
    assert found.qualified_name == "Disk.save"
    callers = hayfork.find_callers("Cached.save", cwd=project.root)
    assert callers.notes == ("Cached.save is inherited: it is Disk.save",)
    assert callers.results[0].name == "flush"


@pytest.mark.parametrize("flag", ["--refs", "--callers", "--impls"])
def test_an_unknown_owner_is_an_error(project, flag):
    done = project.run(HAYFORK, flag, "Dsk.save")
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"Did you mean Disk.save, " in done.stderr


def test_other_symbols_uses_are_counted_and_can_be_shown(project):
    done = project.run(HAYFORK, "--refs", "Disk.save", "app.py")
    assert b"left out 1 line with another symbol of that name. --others" in done.stderr
    assert b"draft" not in done.stdout
    every = project.run(HAYFORK, "--refs", "Disk.save", "app.py", "--others").stdout
    assert every == done.stdout + b"app.py:8:    draft.save()  [call in keep, another's]\n"


def test_nothing_found_exits_1_and_says_so(project):
    for flag, said in (("--callers", b"no callers of main"), ("--impls", b"no implementations")):
        done = project.run(HAYFORK, flag, "main")
        assert (done.returncode, done.stdout) == (1, b"")
        assert said in done.stderr


def test_subclasses_and_overrides_include_indirect_ones(project):
    assert rows(hayfork.find_implementations("Store", cwd=project.root)) == [
        (1, "Disk", "sure"), (2, "Cached", "sure"), (3, "Mirrored", "sure"),
    ]  # fmt: skip
    overrides = hayfork.find_implementations("Store.save", cwd=project.root).results
    assert [each.name for each in overrides] == ["Disk.save", "Mirrored.save"]


# `Disk` implements `Store`, `Draft` does not, and `sync` calls through `Store`.
LANGUAGES = {
    "a.go": """package a
type Store interface {
    Save(name string) error
    Size() int
}
type Disk struct{}
func (d *Disk) Save(name string) error { return nil }
func (d *Disk) Size() int { return 0 }
type Draft struct{}
func (d Draft) Save(name string) error { return nil }
func sync(s Store) { s.Save("") }
func keep(d Draft) { d.Save("") }
""",
    "a.ts": """interface Store { Save(): void; Size(): number }
class Disk implements Store { Save() {} Size() { return 0 } }
class Draft { Save() {} }
function sync(s: Store) { s.Save() }
function keep(d: Draft) { d.Save() }
""",
    "A.java": """interface Store { void Save(); }
class Disk implements Store { public void Save() {} }
class Draft { void Save() {} }
class A {
    void sync(Store s) { s.Save(); }
    void keep(Draft d) { d.Save(); }
}
""",
    "a.kt": """interface Store {
    fun Save()
}
class Disk : Store {
    override fun Save() {}
}
class Draft {
    fun Save() {}
}
fun sync(s: Store) { s.Save() }
fun keep(d: Draft) { d.Save() }
""",
    "a.cs": """interface Store { void Save(); }
class Disk : Store { public void Save() {} }
class Draft { public void Save() {} }
class A {
    void sync(Store s) { s.Save(); }
    void keep(Draft d) { d.Save(); }
}
""",
    "lib.rs": """trait Store { fn Save(&self); }
struct Disk;
impl Store for Disk { fn Save(&self) {} }
struct Draft;
impl Draft { fn Save(&self) {} }
fn sync(s: &dyn Store) { s.Save() }
fn keep(d: Draft) { d.Save() }
""",
    "a.cc": """class Store { public: virtual void Save() = 0; };
class Disk : public Store { public: void Save() override {} };
class Draft { public: void Save() {} };
void sync(Store* s) { s->Save(); }
void keep(Draft d) { d.Save(); }
""",
}


@pytest.mark.parametrize("path", LANGUAGES)
def test_interfaces_in_each_language(space, path):
    space.write(path, LANGUAGES[path])

    def names(find, name):
        return [each.name for each in find(name, cwd=space.root).results]

    assert names(hayfork.find_implementations, "Store") == ["Disk"]
    assert names(hayfork.find_implementations, "Store.Save") == ["Disk.Save"]
    assert names(hayfork.find_callers, "Disk.Save") in (["sync"], ["A.sync"])


def test_the_tool_gives_the_nearest_level_first(project):
    with hayfork.Backend(project.root) as backend:
        assert backend.symbols("callers", "Disk.save", levels=2).text.splitlines() == [
            "app.py",
            "3:flush  [call]",
            "6:sync  [call, via Store.save]",
            "10:guess  [call, maybe]",
            "12:close  [call, under flush]",
        ]
        assert backend.symbols("implementations", "Disk").text.splitlines() == [
            "stores.py", "6:Cached  [class]", "8:Mirrored  [class, under Cached]",
        ]  # fmt: skip


def test_the_first_page_is_short_has_the_sure_uses_and_counts_the_rest(project):
    project.write("a.py", "".join(f"def f{n}(x):\n    x.save()\n" for n in range(400)))
    with hayfork.Backend(project.root) as backend:
        page = backend.symbols("references", "Disk.save", limit=1000)
    assert page.text.startswith("app.py\n3:disk.save()  [call in flush]\n")
    assert len(page.text) < 6000
    assert f"of {page.total} lines" in page.text
    assert page.total > 400


def test_no_import_leads_into_an_excluded_file(space):
    space.write("vault/keys.py", "class Base:\n    def hunter(self): ...\n")
    space.write("a.py", "from vault.keys import Base\nclass Own(Base): ...\nOwn().hunter()\n")
    with hayfork.Backend(space.root, content_exclude=["vault/"]) as backend:
        assert backend.symbols("definitions", "Own.hunter").entries[0].path == "a.py"
        assert "Base.hunter" not in backend.symbols("references", "Own.hunter").text


def test_a_common_name_is_followed_last_and_named_if_it_is_cut_short(space, monkeypatch):
    space.write(
        "a.py", "def leaf(): ...\ndef run(): leaf()\ndef rare(): leaf()\ndef top(): rare()\n"
    )
    for number in range(200):
        space.write(f"many/{number}.py", "from a import run\ndef go(): run()\n")
    monkeypatch.setattr(work, "MAX_WORK", 400_000)
    found = hayfork.find_callers("leaf", cwd=space.root, levels=2)
    assert rows(found)[-2:] == [(1, "rare", "sure"), (2, "top", "sure")]
    assert found.notes[0] == "too much to parse, so callers of run may be missing"
    assert not found.complete


def test_past_the_limit_the_direct_subtypes_are_all_there(space, monkeypatch):
    space.write("a.py", "class Base: ...\nclass Common(Base): ...\nclass Rare(Base): ...\n")
    space.write("b.py", "from a import Base\nclass Last(Base): ...\n")
    for number in range(200):
        space.write(f"many/{number}.py", "from a import Common\nCommon()\n")
    monkeypatch.setattr(work, "MAX_WORK", 100_000)
    found = hayfork.find_implementations("Base", cwd=space.root)
    assert [each.name for each in found.results] == ["Common", "Rare", "Last"]
    assert not found.complete
