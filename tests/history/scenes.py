"""A session for each agent in which the user decides things and the agent acts.

`store_format_1_scenes.sql` is what version 0.1 stored of `write_all`, so add scenes that
it lacks elsewhere.
"""

import json

from history.histories import (
    OPENCODE,
    OPENCODE_1,
    PROJECT,
    Claude,
    append,
    codex_message,
    database,
    pi_message,
    stamp,
    text,
    write,
)

QUESTION = {
    "question": "Which queue?",
    "options": [{"label": "Kafka", "description": "Durable"}, {"label": "Redis"}],
}
ASKED = "Which queue?\n- Kafka: Durable\n- Redis"
ANSWER, REASON, PLAN, FEEDBACK = "NATS, as ops insist", "Never wipe it", "1. Shard", "Too risky"
CLAUDE_REFUSAL = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was "
    "a file edit, the new_string was NOT written to the file). "
)
CLAUDE_REASON = f"{CLAUDE_REFUSAL}To tell you how to proceed, the user said:\n"
GOAL = "Survive <truncated> archives"
GOAL_WRAPPER = (
    '<codex_internal_context source="goal">\nWRAPPER\n<objective>\n'
    "Survive &lt;truncated&gt; archives\n</objective>\n</codex_internal_context>"
)


def claude_call(chat, name, arguments, result="OUTPUT", details=None, **more):
    key = f"call{chat.minute}"
    call = chat.record(
        "assistant", [{"type": "tool_use", "id": key, "name": name, "input": arguments}]
    )
    block = {"type": "tool_result", "tool_use_id": key, "content": result, **more}
    return [call, chat.record("user", [block], toolUseResult=details)]


def claude(session="claude"):
    chat = Claude(session).say("Add workers")
    answers = {"questions": [QUESTION], "answers": {"Which queue?": ANSWER}}
    append(
        chat.path,
        *claude_call(chat, "AskUserQuestion", {"questions": [QUESTION]}, details=answers),
        *claude_call(chat, "ExitPlanMode", {"plan": PLAN}, CLAUDE_REASON + FEEDBACK, is_error=True),
        *claude_call(chat, "Bash", {"command": "rm -r db"}, CLAUDE_REASON + REASON, is_error=True),
        *claude_call(chat, "Read", {"file_path": f"{PROJECT}/README.md"}),
        *claude_call(chat, "Edit", {"file_path": f"{PROJECT}/src/queue.py"}),
        *claude_call(chat, "Bash", {"command": "pytest -q"}, "Exit code 1 OUTPUT", is_error=True),
        chat.record("assistant", [text("Done.")]),
    )
    return chat.say("Thanks", "Welcome.")


def codex_item(minute=1, kind="response_item", **payload):
    return {"timestamp": stamp(minute), "type": kind, "payload": payload}


def codex_call(name, arguments, output="OUTPUT"):
    given = (
        {"input": arguments} if isinstance(arguments, str) else {"arguments": json.dumps(arguments)}
    )
    kind = "custom_tool_call" if isinstance(arguments, str) else "function_call"
    return [
        codex_item(type=kind, name=name, call_id=name, **given),
        codex_item(type=f"{kind}_output", call_id=name, output=output),
    ]


def codex_log(session, *records, **meta):
    header = {"type": "session_meta", "payload": {"id": session, "cwd": PROJECT, **meta}}
    return write(f".codex/sessions/rollout-{session}.jsonl", header, *records)


def codex_goal(minute, reply, *, labelled):
    wrapper = codex_message("user", GOAL_WRAPPER, minute=minute + 1)
    if labelled:
        labels = {"content_item_kinds": ["goal.internal_context"]}
        wrapper["payload"]["internal_chat_message_metadata_passthrough"] = labels
    event = codex_item(minute, "event_msg", type="thread_goal_updated", goal={"objective": GOAL})
    return [event, wrapper, codex_message("assistant", reply, minute=minute + 2)]


def codex():
    answers = {"answers": {"queue": {"answers": [f"user_note: {ANSWER}"]}}}
    patch = "*** Begin Patch\n*** Update File: src/queue.py\n@@\n-a\n+b\n*** End Patch"
    codex_log(
        "codex",
        codex_message("user", "Add workers", minute=1),
        *codex_call(
            "request_user_input", {"questions": [QUESTION | {"id": "queue"}]}, json.dumps(answers)
        ),
        *codex_call(
            "shell", {"command": ["bash", "-lc", "rm -r db"]}, "exec command rejected by user"
        ),
        *codex_call("exec_command", {"cmd": "sed -n '1,9p' README.md"}),
        *codex_call("apply_patch", patch),
        *codex_call("exec_command", {"cmd": "pytest -q"}),
        codex_message("assistant", "Done.", minute=2),
    )


def copilot_event(kind, minute=1, **data):
    return {"type": kind, "timestamp": stamp(minute), "data": data}


def copilot_call(name, arguments, result="OUTPUT", error=None):
    end = {"error": {"message": error}} if error else {"result": {"content": result}}
    return [
        copilot_event("tool.execution_start", toolCallId=name, toolName=name, arguments=arguments),
        copilot_event("tool.execution_complete", toolCallId=name, success=not error, **end),
    ]


def copilot_log(session, *events):
    start = copilot_event("session.start", sessionId=session, context={"cwd": PROJECT})
    write(f".copilot/session-state/{session}/events.jsonl", start, *events)


def copilot():
    asked = {"question": "Which queue?", "choices": ["Kafka: Durable", "Redis"]}
    verdict = f"Plan not approved. User feedback:\n\n{FEEDBACK}\n\nPlease update the plan WRAPPER."
    refusal = f"The user rejected this tool call. User feedback: {REASON}"
    copilot_log(
        "copilot",
        copilot_event("user.message", content="Add workers"),
        *copilot_call("ask_user", asked, f"User responded: {ANSWER}"),
        *copilot_call("exit_plan_mode", {"summary": PLAN}, verdict),
        *copilot_call("bash", {"command": "rm -r db"}, error=refusal),
        *copilot_call("view", {"path": f"{PROJECT}/README.md"}),
        *copilot_call("edit", {"path": f"{PROJECT}/src/queue.py"}),
        *copilot_call("bash", {"command": "pytest -q"}),
        copilot_event("user.message", 2, content="WRAPPER", isAutopilotContinuation=True),
        copilot_event("assistant.message", 3, content="Done."),
    )


def gemini_call(name, arguments, status="success", **response):
    call = {"id": f"{name}{status}", "name": name, "args": arguments}
    result = [
        {"functionResponse": {"id": call["id"], "response": response or {"output": "OUTPUT"}}}
    ]
    message = {"id": call["id"], "type": "gemini", "timestamp": stamp(2), "content": ""}
    return [
        message | {"toolCalls": [call | {"status": "scheduled"}]},
        message | {"toolCalls": [call | {"status": status, "result": result}]},
        {"id": f"{call['id']} result", "type": "user", "content": result},
    ]


def gemini_log(session, *records):
    write(".gemini/tmp/shop/.project_root", PROJECT.encode())
    write(f".gemini/tmp/shop/chats/{session}.jsonl", {"sessionId": session}, *records)


def gemini():
    verdict = f"Plan rejected. User feedback: {FEEDBACK}\n\nThe plan is stored at: WRAPPER"
    hint = "User steering update:\n<user_input>\nUse tabs\n</user_input>\nWRAPPER"
    denied = "[Operation Cancelled] Reason: User denied execution."
    gemini_log(
        "gemini",
        {"id": "1", "type": "user", "timestamp": stamp(1), "content": "Add workers"},
        *gemini_call(
            "ask_user", {"questions": [QUESTION]}, output=f'{{"answers":{{"0":"{ANSWER}"}}}}'
        ),
        *gemini_call("write_file", {"file_path": "/plans/shard.md", "content": PLAN}),
        *gemini_call("exit_plan_mode", {"plan_filename": "shard.md"}, output=verdict),
        *gemini_call("run_shell_command", {"command": "rm -r db"}, "cancelled", error=denied),
        *gemini_call("read_file", {"file_path": "README.md"}),
        *gemini_call("replace", {"file_path": "src/queue.py"}),
        *gemini_call("run_shell_command", {"command": "pytest -q"}),
        {"id": "2", "type": "user", "timestamp": stamp(3), "content": hint},
        {"id": "3", "type": "gemini", "timestamp": stamp(4), "content": "Done."},
    )


def opencode_parts():
    def tool(name, arguments, **state):
        return {"type": "tool", "tool": name, "state": {"input": arguments, **state}}

    refusal = "The user rejected permission to use this specific tool call with the following "
    return [
        tool("question", {"questions": [QUESTION]}, metadata={"answers": [[ANSWER]]}),
        tool("bash", {"command": "rm -r db"}, error=f"{refusal}feedback: {REASON}"),
        tool("read", {"filePath": f"{PROJECT}/README.md"}, output="OUTPUT"),
        tool("edit", {"filePath": f"{PROJECT}/src/queue.py"}, output="OUTPUT"),
        tool("bash", {"command": "pytest -q"}, output="OUTPUT"),
        text("Done."),
    ]


def opencode():
    replies = [(f"p{n}", "m2", "opencode", 1, part) for n, part in enumerate(opencode_parts(), 1)]
    database(
        OPENCODE,
        OPENCODE_1,
        session=[("opencode", PROJECT, None, None, 1000)],
        message=[
            ("m1", "opencode", 1000, 1, {"role": "user"}),
            ("m2", "opencode", 2000, 1, {"role": "assistant"}),
        ],
        part=[("p0", "m1", "opencode", 1, text("Add workers")), *replies],
    )


def pi_call(name, arguments, **result):
    call = {"type": "toolCall", "id": name, "name": name, "arguments": arguments}
    end = pi_message("toolResult", [text("OUTPUT")])
    end["message"] |= {"toolCallId": name, "toolName": name, **result}
    return [pi_message("assistant", [call]), end]


def pi_log(session, *entries):
    header = {"type": "session", "id": session, "cwd": PROJECT}
    write(f".pi/agent/sessions/--shop--/1_{session}.jsonl", header, *entries)


def pi():
    pi_log(
        "pi",
        pi_message("user", f'<file name="{PROJECT}/README.md">\nWRAPPER\n</file>\nAdd workers'),
        *pi_call("question", QUESTION, details={"answer": ANSWER}),
        *pi_call("edit", {"path": "src/queue.py"}),
        *pi_call("bash", {"command": "pytest -q"}),
        pi_message("assistant", "Done."),
    )


def cursor():
    def tool(name, arguments, result=None):
        call = {"name": name, "rawArgs": json.dumps(arguments), "result": json.dumps(result)}
        return {"type": 2, "toolFormerData": call}

    choices = [{"id": "k", "label": "Kafka: Durable"}, {"id": "r", "label": "Redis"}]
    asked = {"questions": [{"id": "q", "prompt": "Which queue?", "options": choices}]}
    bubbles = [
        {"type": 1, "text": "Add workers", "workspaceProjectDir": PROJECT},
        tool("ask_question", asked, {"answers": [{"questionId": "q", "freeformText": ANSWER}]}),
        tool("create_plan", {"plan": PLAN}),
        tool("run_terminal_cmd", {"command": "rm -r db"}, {"rejected": {"reason": REASON}}),
        tool("read_file", {"target_file": "README.md"}, {"contents": "OUTPUT"}),
        tool("search_replace", {"file_path": "src/queue.py"}),
        tool("run_terminal_cmd", {"command": "pytest -q"}, {"output": "OUTPUT"}),
        {"type": 2, "text": "Done."},
    ]
    database(
        ".config/Cursor/User/globalStorage/state.vscdb",
        "CREATE TABLE cursorDiskKV (key, value)",
        cursorDiskKV=[("composerData:cursor", {"conversation": bubbles, "createdAt": 5000})],
    )


AGENTS = {each.__name__: each for each in (claude, codex, copilot, cursor, gemini, opencode, pi)}


def write_all():
    """With the cases that version 0.1 read differently, and sessions to delete and to forget."""
    for scene in AGENTS.values():
        scene()
    claude("deleted").say("Only copy 缓存", "Kept.")
    claude("forgotten").say("zyzzyva")
    torn = Claude("torn").say("Drop it?", "No.")
    lost, reply = torn.turn("Index it?", "Yes.")
    append(torn.path, json.dumps(lost).encode()[:-9] + b"\n", reply, *torn.turn("Bye", "Bye."))
    for labelled in (True, False):
        codex_log(
            f"goal-{labelled}",
            *codex_goal(1, "First step.", labelled=labelled),
            *codex_goal(5, "Second step.", labelled=labelled),
            codex_message("user", "Stop", minute=9),
        )
    codex_log(
        "guardian",
        codex_message("user", "Assess this: Add workers", minute=1),
        source={"subagent": {"other": "guardian"}},
        parent_thread_id="codex",
    )
