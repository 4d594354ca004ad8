"""Files and names as people write them: embedded code, guesses, encodings and odd nesting."""

import json

import pytest

import hayfork
from hayfork.semantic.chunking.chunker import chunk_file
from hayfork.syntax.languages import language_of
from hayfork.workspace.text import decode

# A file's name and text. Its last line defines the function `it`, as the name says.
PARSED = [
    ("a.cppm", "export module a;\nexport int it() { return 1; }", "it"),
    ("a.inc", "<?php\nclass A { function it() {} }", "A.it"),
    ("a.inc", "#include <a>\nint it() { return 1; }", "it"),
    ("a.h", "\n@interface A\n@end\n@implementation A\n- (void)it {} @end", "A.it"),
    ("run", "#!/usr/bin/env -S uv run --script\ndef it(): pass", "it"),
    ("run", "#!/usr/bin/env -S deno run -A\nfunction it(a: string) {}", "it"),
    ("vector", "// -*- C++ -*-\nint A::it() { return 1; }", "A.it"),
    ("a.vue", '<p>it</p><script lang="ts" generic="A<B>">\nconst it = (a: A) => 1</script>', "it"),
    ("a.svelte", "<!-- <script>var it</script> -->\n<script>function it() {}</script>", "it"),
    ("a.html", '<script type="text/plain">var it</script>\n<script>function it() {}', "it"),
    ("a.tsx", "function A() {\n  const it = React.useCallback(async () => 1, []) as B; }", "A.it"),
    ("a.js", "export const it = memo(forwardRef((a) => 1));", "it"),
    ("a.ts", "interface A {\n  a: 1\n  in_it: 2\n  it(): void }", "A.it"),
    ("a.kt", "class A { val a = 1 }\nclass B {val b = 2}\nclass C { fun it() = 1 }", "C.it"),
    ("a.kt", "class A\ninternal constructor(a: Int) {\n  fun it() = 1\n}", "A.it"),
    ("a.go", "package a\nfunc f() { it := func() {} }", "f.it"),
    ("a.go", "package a\nvar cmd = &Command{\n  it: func() {} }", "cmd.it"),
    ("a.py", "hooks = {'a': 1,\n  'it': lambda: 1}", "hooks.it"),
    ("a.kt", "class A {\n fun f() {\n  val a = 1\n  in1.close()\n }\n fun it() = 1\n}", "A.it"),
    ("a.sql", "CREATE PUBLICATION a FOR TABLE b.c;\nCREATE TABLE @a@.it (a int);", "@a@.it"),
    ("a.lua", "local t = {\n  ['it'] = vim.schedule_wrap(function() end) }", "t.it"),
]  # fmt: skip
GUESSED = [
    ("a.proto", "service A {\n  rpc it(B) returns (B);", "A.it"),
    ("a.sql", "CREATE OR ALTER PROC [dbo].[it] @a int AS", "dbo.it"),
    ("a.groovy", "class A {\n  List<String> it(int a) {", "A.it"),
    ("a.R", "it <- function(a) a", "it"),
    ("a.m", "% Adds.\nfunction [a, b] = it(c)", "it"),
    ("a.f90", "SUBROUTINE it(a)", "it"),
    ("a.erl", "-module(a).\nit(A) -> A.", "it"),
    ("a.ml", "let a = 1\nlet rec it b = b", "it"),
    ("a.clj", "(defn its [a] a)\n(defn- ^:fast it [a] a)", "it"),
    ("a.kt", "@A(B)\n@C(D, E)\nannotation class it", "it"),
    ("a.odd", "use(a);\nvoid it(int a) {", "it"),
]


@pytest.mark.parametrize(("file", "text", "name"), PARSED + GUESSED)
def test_every_command_finds_the_same_definition(tmp_path, file, text, name):
    (tmp_path / file).write_text(text + "\n")
    line = text.removesuffix("\n}").count("\n") + 1
    [found] = hayfork.find_definitions("it", cwd=tmp_path).results
    assert (found.line, found.qualified_name) == (line, name)
    assert found.guessed == ((file, text, name) in GUESSED)
    assert "it" in [each.name for each in hayfork.outline(".", cwd=tmp_path, full=True).results]
    uses = hayfork.find_references("it", cwd=tmp_path).results
    assert [each.line for each in uses if each.kind == "definition"] == [line]
    if found.kind != "function" or not found.owner:  # `ask` looks inside only what it must cut
        assert "it" in chunk_file(file, text + "\n", language_of(file, text))[0].defines


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebooks_cells_are_parsed(tmp_path, indent):
    cells = [
        {"cell_type": "markdown", "source": ["# Load\n"]},
        {"cell_type": "code", "source": ["def load():\n", '    """load"""\n'], "outputs": ["load"]},
        {"cell_type": "code", "source": "a = 1\nrun(load)"},
    ]
    text = json.dumps({"cells": cells}, indent=indent)
    (tmp_path / "a.ipynb").write_text(text)
    [found] = hayfork.find_definitions("load", cwd=tmp_path, full=True).results
    assert found.body == 'def load():\n    """load"""'
    assert "def load" in text.split("\n")[found.line - 1]
    assert len(hayfork.find_references("load", cwd=tmp_path).results) == 2
    assert [each.kind for each in hayfork.find_references("run", cwd=tmp_path).results] == ["call"]
    assert [each.name for each in hayfork.outline(".", cwd=tmp_path).results] == ["Load", "load"]


@pytest.mark.parametrize(
    ("typed", "file"),
    [
        ("(*Job).Run", "a.go"), ("example.com/x/jobs.(*Job).Run(0xc0, 0x1)", "a.go"),
        ("Job.Run(...)", "a.go"), ("Task/Run", "b.java"), ("a.Outer$Task.Run(b.java:3)", "b.java"),
        ("Task.<init>", "b.java"), ("Shop.Users.active?/1", "c.ex"), ("`active?`", "c.ex"),
        ("-[Cart add:count:]", "d.m"), ("Cart.add", "d.m"), ("Get-Invoice", "e.ps1"),
        ("var.region", "f.tf"), ("M:open", "g.lua"), ("f.<locals>.inner", "h.py"),
        ("jobs.(*Job).Run.func1.2", "a.go"), ("Task.lambda$Run$0", "b.java"),
        ("f.<locals>.<lambda>", "h.py"), ("A.`adds up`", "i.kt"), ("Cart.Grows", "j.cc"),
    ],
)  # fmt: skip
def test_names_as_people_and_tracebacks_type_them(tmp_path, typed, file):
    for name, text in {
        "a.go": "package jobs\nfunc (j *Job) Run() {}",
        "b.java": "class Outer { class Task { Task() {} void Run() {} } }",
        "c.ex": "defmodule Shop.Users do\n  def active?(a), do: a\nend",
        "d.m": "@implementation Cart\n- (void)add:(id)a count:(int)b {}\n@end",
        "e.ps1": "Function Get-Invoice {\n}",
        "f.tf": 'variable "region" {}\noutput "region" {}',
        "g.lua": "function M:open() end",
        "h.py": "def f():\n  def inner(): pass",
        "i.kt": "class A {\n  fun `adds up`() {}\n}",
        "j.cc": "TEST_F(Cart, Grows) {}",
    }.items():
        (tmp_path / name).write_text(text)
    assert [each.path for each in hayfork.find_definitions(typed, cwd=tmp_path).results] == [file]


@pytest.mark.parametrize(
    ("file", "text", "kinds"),
    [
        ("a.ts", "it.each(b)('saves it', () => {\n  const a = save();\n});", "call in saves it"),
        ("a_spec.rb", "it 'saves it' do\n  a = save(1)\nend", "call in saves it"),
        ("a.dart", "void main() { test('saves it', () { save(); }); }", "call in main.saves it"),
        ("a.cc", "namespace a {\n  TEST_F(Disk, Saves) { save(); }\n}", "call in Disk.Saves"),
        ("a.cc", 'TEST_CASE("saves it", "[disk]") { save(); }', "call in saves it"),
        ("a.js", "Deno.test('saves it', () => { save() })", "call in saves it"),
        ("a.php", "<?php it('saves it', function () { save(); });", "call in saves it"),
        ("a.kt", 'class A : Spec({\n "saves it" { save() }\n})', "call in A.saves it"),
        ("a.kt", 'class A : Spec({\n test("saves it") { save() }\n})', "call in A.saves it"),
        ("a.scala", 'class A { it should "keep it" in { save() } }', "call in A.keep it"),
        ("a.swift", 'func spec() { it("saves it") { save() } }', "call in spec.saves it"),
        ("a.cu", "void f() { save<<<1, 2>>>(a); }", "call in f"),
        ("a.go", "package a\nfunc f() { save[int](a) }", "call in f"),
        ("a.sh", "save-all() { :; }\nsave-all; re-save\nsave", "call in "),
    ],
)  # fmt: skip
def test_what_a_call_is_in(tmp_path, file, text, kinds):
    (tmp_path / file).write_text(text)
    [use] = hayfork.find_references("save", cwd=tmp_path).results
    assert f"{use.kind} in {use.enclosing}" == kinds


@pytest.mark.parametrize(
    "declaration",
    ["#!/bin/ruby\n# encoding: {}", "/* -*- coding: {} -*- */", '<?xml encoding="{}"?>'],
)
@pytest.mark.parametrize(
    ("declared", "encoding", "words"),
    [
        ("ISO-8859-2", "iso8859-2", "żądań"), ("ibm866", "cp866", "склад"),
        ("macintosh", "mac-roman", "für"), ("latin-1", "cp1252", "“für”"),
        # What cannot be so is not believed.
        ("gbk", "utf-8", "检查库存"), ("utf-8", "gbk", "检查库存"), ("cp500", "gbk", "检查库存"),
        ("unicode_escape", "gbk", "检查库存"), ("klingon", "gbk", "检查库存"),
    ],
)  # fmt: skip
def test_a_declared_encoding_is_used(declaration, declared, encoding, words):
    text = f"{declaration.format(declared)}\n// {words}\n"
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp932", "一覧表"), ("gbk", "检查仓库的库存"), ("big5", "檢查功能許可"),
        ("euc-kr", "재고를확인한다"), ("cp1251", "Проверка"), ("latin-1", "Übergröße"),
    ],
)  # fmt: skip
def test_a_legacy_encoding_gives_what_utf8_gives(tmp_path, encoding, words):
    text = "int other;\n" * 500 + f"// {words}\nint show(void) {{ return {words}(); }}\n"
    assert decode(text.encode(encoding)) == text
    answers = []
    for each in (encoding, "utf-8"):
        (tmp_path / "a.c").write_bytes(text.encode(each))
        answers.append(hayfork.find_definitions("show", cwd=tmp_path, full=True).results)
        answers.append(hayfork.find_references(words, cwd=tmp_path).results)
    assert (answers[:2], all(answers)) == (answers[2:], True)


def test_a_stray_byte_does_not_spoil_utf8():
    assert decode("# 检查仓库的库存 ".encode() + b"\xe9\n") == "# 检查仓库的库存 \ufffd\n"


def test_deep_nesting_is_reported_and_does_not_end_the_search(tmp_path):
    (tmp_path / "a.js").write_text("f(" * 1200 + "{it() {}}" + ")" * 1200)
    (tmp_path / "b.js").write_text("var " + "[" * 1200 + "other" + "]" * 1200 + " = it;")
    (tmp_path / "c.js").write_text("function it() {}")
    for found in (hayfork.find_definitions("it", cwd=tmp_path), hayfork.outline(".", cwd=tmp_path)):
        assert found.results[-1].path.endswith("c.js")
        assert ("a.js: too deeply nested" in found.errors[0], found.complete) == (True, False)
    uses = hayfork.find_references("it", cwd=tmp_path).results
    assert [each.kind for each in uses] == ["definition", "other", "unparsed"]


@pytest.mark.parametrize("file", ["a.dart", "a.scala"])
def test_breaking_a_long_line_leaves_its_strings_and_comments_whole(tmp_path, file):
    run = "it(); " * 300
    (tmp_path / file).write_text(f'class A {{ var a = f("{run}"); var b = it(); }} // {run}\n')
    assert [each.kind for each in hayfork.find_references("it", cwd=tmp_path).results] == ["call"]


def test_a_body_in_a_minified_file_is_not_its_whole_line(tmp_path):
    (tmp_path / "a.js").write_text("var a;" * 200 + "function it(){return 1}" + "var b;" * 200)
    [found] = hayfork.find_definitions("it", cwd=tmp_path, full=True).results
    assert found.body == "function it(){return 1}"


@pytest.mark.parametrize(
    ("file", "above", "comment", "code"),
    [
        ("a.c", "int a; /* Not its. */\n", "/*\nDoes it.\n*/\n", "void it() {}"),
        ("a.rs", "// Not its.\n\n", "/// Does it.\n#[inline]\n", "fn it() {}"),
        ("a.ex", "@limit 3\n", '@doc """\nDoes it.\n"""\n@spec it :: 1\n', "def it, do: 1"),
    ],
)
def test_a_body_starts_with_its_doc_comment(tmp_path, file, above, comment, code):
    (tmp_path / file).write_text(above + comment + code)
    [found] = hayfork.find_definitions("it", cwd=tmp_path, full=True).results
    assert (found.body, found.start_line) == (comment + code, above.count("\n") + 1)
