"""`hayfork completions`: a shell's completion script, made from the commands' own parsers."""

import argparse
from importlib import import_module
from typing import Any

import shtab

from hayfork.commands import parser as top
from hayfork.commands.commands import FAMILIES
from hayfork.grep.arguments import KNOWN_FLAGS
from hayfork.navigation.command import parser as navigation
from hayfork.workspace import switches


def make_parser() -> argparse.ArgumentParser:
    parser = top.command_parser(
        "completions",
        "Print a shell's completion script. Make the folder for it first.",
        "hayfork completions bash > ~/.local/share/bash-completion/completions/hayfork",
        "hayfork completions zsh > ~/.zfunc/_hayfork    # a folder in your fpath",
        "hayfork completions fish > ~/.config/fish/completions/hayfork.fish",
    )
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    return parser


def run(words: list[str]) -> int:
    shell = make_parser().parse_args(words[1:]).shell
    print(shtab.complete(_whole_parser(), shell))
    return 0


def family_parser(command: str) -> argparse.ArgumentParser:
    name, _ = FAMILIES[command]
    make = import_module(f"hayfork.commands.{name}").make_parser
    parser: argparse.ArgumentParser = make(command) if name == "model" else make()
    return parser


def _whole_parser() -> argparse.ArgumentParser:
    # The first word may be a flag of a search or of navigation. Some flags belong to both.
    search = argparse.ArgumentParser(add_help=False, conflict_handler="resolve")
    for name in sorted(KNOWN_FLAGS):
        takes_value = name in switches.VALUED_NAMES
        search.add_argument(f"--{name}", action="store" if takes_value else "store_true")
    for action in navigation.make_parser()._actions:
        if action.dest != "help" and action.help != argparse.SUPPRESS:
            how = {"action": "store_true"} if action.nargs == 0 else {"choices": action.choices}
            search.add_argument(*action.option_strings, help=action.help, **how)
    search.add_argument("--explain", action="store_true", help="say whether the index was used")
    search.add_argument("--no-index", action="store_true", help="run plain ripgrep")
    search.add_argument("--index-path", metavar="DIR", help="use the index in DIR")
    families = {name: family_parser(name) for name in FAMILIES}
    # `conv` with no command is `conv search`.
    commands: Any = families["conv"]._actions[-1].choices
    for action in commands["search"]._get_optional_actions()[1:]:
        families["conv"]._add_action(action)
    return top.make_parser([search], {name: [each] for name, each in families.items()})
