"""`hayfork install`: register the MCP server and a skill with an agent, or add a drop-in `rg`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from hayfork.agent.install.agents import AGENTS, ALIASES
from hayfork.agent.install.changes import (
    installed_program,
    plan_install,
    plan_own_ripgrep,
    plan_uninstall,
)
from hayfork.agent.install.edits import Change
from hayfork.agent.install.link import (
    DEFAULT_FOLDER,
    LinkChange,
    first_rg,
    is_ours,
    link_path,
    plan_link,
)
from hayfork.agent.install.reach import hayfork_as_root, sentence
from hayfork.agent.install.receipts import all_receipts, canonical, data_path
from hayfork.commands.parser import command_parser
from hayfork.history.store.location import store_path
from hayfork.system.errors import HayforkError
from hayfork.system.paths import cache_folder
from hayfork.system.settings import settings_file
from hayfork.system.shells import first_on_path, shell_word

_TARGETS = [*AGENTS, "rg"]
_BEGIN_A_STORE = (
    "Conversations: none are kept yet, and agents delete old sessions. Run `hayfork conv index`\n"
    "once. Hayfork then keeps its own copy up to date, and the `recall` tool can search it."
)


def make_parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "install",
        "Register Hayfork's MCP server and a short skill with a coding agent, for this user.\n"
        "Where the agent allows it, its own `grep -r` or `rg` then uses the index too.\n"
        "`hayfork doctor`, run in a project, says whether it does.\n\n"
        "`install rg` adds a command `rg` that answers from the index, and runs plain ripgrep\n"
        "where there is none. Editors that run `rg` use it once its folder is first on their\n"
        "PATH. If an editor has a setting for ripgrep's path, you can put the new path there.\n\n"
        "With no AGENT, `--uninstall` undoes every install, and says how to remove the rest.",
        "hayfork install rg",
        "hayfork install rg claude-code",
        "hayfork install rg --dir ~/bin",
        "hayfork install codex cursor --dry-run",
        "hayfork install opencode --uninstall",
        "hayfork install --uninstall",
    )
    parser.add_argument(
        "agents", metavar="AGENT", nargs="+", choices=_TARGETS, type=_agent_name,
        help=", ".join(_TARGETS),
    )  # fmt: skip
    parser.add_argument("--dir", help=f"the folder for `rg` (default: {DEFAULT_FOLDER})")
    parser.add_argument("--dry-run", action="store_true", help="show the changes; make none")
    parser.add_argument("--uninstall", action="store_true", help="remove what was installed")
    return parser


def run(words: list[str]) -> int:
    parser = make_parser()
    removes_all = set(words[1:]) - {"--dry-run"} == {"--uninstall"}
    if removes_all:
        words = [*words, "rg", *filter(_is_installed, AGENTS)]
    options = parser.parse_args(words[1:])
    uninstall, wants_link = options.uninstall, "rg" in options.agents
    if options.dir is not None and not (wants_link and options.dir):
        parser.error("--dir needs a folder, and is only for `install rg`")
    link_changes = plan_link(options.dir, uninstall=uninstall) if wants_link else []
    if removes_all:  # one in a system folder is named at the end
        link_changes = [each for each in link_changes if os.access(each.path.parent, os.W_OK)]
    link = link_path(options.dir) if wants_link and not uninstall else None
    first = first_rg(link, [change.path for change in link_changes if not change.new])
    has_link = first is not None and (first == link or is_ours(first))
    agents = [AGENTS[name]() for name in dict.fromkeys(options.agents) if name != "rg"]
    plans = [
        plan_uninstall(each, agents) if uninstall else plan_install(each, has_link=has_link)
        for each in agents
    ]
    if wants_link:
        # An agent that still looked for the link might find no `rg` at all.
        others = [each for make in AGENTS.values() if (each := make()) not in agents]
        staying = others if uninstall and not has_link else []
        switches = [change for each in staying for change in plan_own_ripgrep(each)]
        is_switched = any(change.old != change.new for change in switches)
        then = "; restart your agents if they are running" if is_switched else ""
        _carry_out("rg", [*switches, *link_changes], options, then)
    if link:
        print("rg:", _place_on_path(link, first))
    faults = []
    for agent, plan in zip(agents, plans, strict=True):
        try:
            own = agent.own_link.plan(uninstall=uninstall) if agent.own_link else []
            _carry_out(agent.title, [*plan.changes, *own], options, "; restart it if it is running")
            advice = "" if uninstall or options.dry_run else sentence(agent.reach())
        except HayforkError as error:  # the other agents are still done
            faults.append(f"{agent.title} is not finished: {error}")
            continue
        for note in filter(None, [*plan.notes, advice]):
            print(f"{agent.title}: {note}")
    if faults:
        raise HayforkError("\n".join(faults))
    if agents and not uninstall and not os.path.exists(store_path()):
        print(_BEGIN_A_STORE)
    if removes_all and not options.dry_run:
        _say_what_is_left()
    return 0


def _is_installed(name: str) -> bool:
    agent = AGENTS[name]()
    return installed_program(agent) is not None or canonical(agent.config) in all_receipts()


def _say_what_is_left() -> None:
    # A link that is not on PATH may stand in for an editor's own ripgrep, so the user decides.
    on_path = (each.path for each in plan_link(None, uninstall=True))
    for path in dict.fromkeys([*all_receipts(), *on_path]):
        if is_ours(path):
            hayfork = "hayfork" if os.access(path.parent, os.W_OK) else hayfork_as_root()
            undo = f"{hayfork} install rg --uninstall --dir {shell_word(str(path.parent))}"
            print(f"rg: {path} is kept; `{undo}` removes it")
        elif path.stem != "rg" and path.exists():
            print(f"{path} is another profile's; run this again with that profile's variables")
    print("To remove the rest, run `hayfork stop --all`, uninstall the package, and delete:")
    print(f"  {cache_folder()} (indexes, programs and models)")
    for path, holds in (
        (settings_file(), "your settings"),
        (data_path().parent, "saved conversations, including any that your agents have deleted"),
    ):
        if path.exists():
            print(f"  {path} ({holds})")


def _carry_out(
    title: str, changes: Sequence[Change | LinkChange], options: argparse.Namespace, then: str
) -> None:
    for change in changes:
        is_gone = change.new is None and not os.path.lexists(change.path)  # a shared skill
        if not options.dry_run:
            change.apply()
        if is_gone or change.old == change.new:  # only its receipt has changed
            continue
        if not options.dry_run:
            print("Removed" if change.new is None else "Wrote", change.path)
        elif isinstance(change, Change):
            print(f"+++ {change.path}", *change.summary, sep="\n")
        else:
            print(f"{'+' if change.new else '-'}{change.path} -> {change.new or change.old}")
    if all(change.old == change.new for change in changes):
        print(f"{title}: {'not' if options.uninstall else 'already'} installed")
    elif options.dry_run:
        print(f"{title}: nothing was changed")
    else:
        print(f"{title}: {'uninstalled' if options.uninstall else 'installed'}{then}")


def _place_on_path(link: Path, first: Path | None) -> str:
    if first == link:
        return f"{link} comes first on PATH"
    fault = f"{first} comes first on PATH" if first else f"{link.parent} is not on PATH"
    line = first_on_path(str(link.parent))
    return f"{link} is not in use, as {fault}. Add this to your shell's start-up file:\n  {line}"


def _agent_name(word: str) -> str:
    name = "-".join(word.lower().replace("_", " ").split())
    return ALIASES.get(name, name)
