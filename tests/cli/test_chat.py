"""``anyio-events chat``, as a process."""

import os
import shutil
import signal

import anyio
import pytest

from anyio_events import ThinkingContent, ToolCall, Usage
from anyio_events.harness import Session
from anyio_events.testing import LoopbackServer, ScriptedReply

from .support import COMMAND, model_arguments, read_until, run_command

pytestmark = pytest.mark.anyio


async def test_ctrl_c_keeps_the_reply_and_the_session_resumes(anyio_backend_name, tmp_path):
    file = str(tmp_path / "chat.jsonl")
    second = ScriptedReply([ThinkingContent("hmm"), "Fine.\x1b[2J"], usage=Usage(9, 2))
    async with LoopbackServer(ScriptedReply("So far", hang=True), second, "Again.") as server:
        arguments = ["chat", *model_arguments(server, anyio_backend_name), "--session", file]
        async with await anyio.open_process([*COMMAND, *arguments]) as process:
            await process.stdin.send(b"one\n")
            await read_until(process.stdout, b"So far")
            process.send_signal(signal.SIGINT)
            await read_until(process.stdout, b"[aborted; kept 6 characters]")
            await process.stdin.send(b"two\r\n/quit\n")
            shown = await read_until(process.stdout, b"cost unknown]")
            await process.wait()
        assert process.returncode == 0
        assert "[thinking] hmm\nFine.\\x1b[2J\n[9 in, 2 out, cost unknown]" in shown

        status, out, err = await run_command(*arguments, input=b"three\n")
    assert (status, err, "resumed, with 4 messages" in out, "\x1b" in out) == (0, "", True, False)
    sent = [message["content"] for message in server.requests[-1].json["messages"]]
    assert sent == ["one", "So far\n\n[interrupted]", "two", "Fine.\x1b[2J", "three"]


async def test_model_and_compact(anyio_backend_name, tmp_path):
    file = tmp_path / "chat.jsonl"
    lines = b"one\ntwo\n/model nobody/m\n/model llamacpp/other no-scheme\n/model llamacpp/other\n/compact\n/what\n"
    async with LoopbackServer("long " * 200, "short", "A summary.") as server:
        arguments = ["chat", *model_arguments(server, anyio_backend_name), "--session", str(file)]
        status, out, err = await run_command(*arguments, input=lines)
    assert (status, err) == (0, "")
    assert all(text in out for text in ("unknown vendor", "http://", "[model: llamacpp/other]", "[compacted to about"))
    assert [request.json["model"] for request in server.requests] == ["scripted", "scripted", "other"]
    assert "A summary." in (await Session.read(file)).messages()[0].text


async def test_no_model_and_a_damaged_file_are_clear_errors(tmp_path):
    status, _, err = await run_command("chat")
    assert (status, "no model" in err) == (2, True)
    (tmp_path / "bad").write_text("not json\nnor this\n")
    status, _, err = await run_command("chat", "-m", "llamacpp/m", "--session", str(tmp_path / "bad"))
    assert (status, "line 1" in err, "Traceback" in err) == (1, True, False)


async def test_a_file_is_read_only_once_approved_even_after_a_restart(anyio_backend_name, tmp_path):
    (tmp_path / "notes.txt").write_text("the password is swordfish")
    reads = [ToolCall(id, "read_file", {"path": str(tmp_path / "notes.txt")}) for id in "ab"]
    async with LoopbackServer(*reads, "Read it.") as server:
        arguments = ["chat", *model_arguments(server, anyio_backend_name), "--tools", "--session", str(tmp_path / "s")]
        status, out, err = await run_command(*arguments, input=b"Read my notes\nnot now\n")
        assert (status, err, out.count("Allow read_file")) == (0, "", 2)
        status, out, err = await run_command(*arguments, input=b"y\n")
    assert (status, err, "tool result: <notes.txt>" in out, "Read it." in out) == (0, "", True, True)
    _, denied, approved = (str(request.json["messages"]) for request in server.requests)
    assert ("not now" in denied, "swordfish" in denied, "swordfish" in approved) == (True, False, True)


@pytest.mark.skipif(not shutil.which("setsid"), reason="it needs setsid, to give the chat a terminal of its own")
async def test_in_a_terminal_ctrl_c_denies_a_call_and_y_allows_it(anyio_backend_name, tmp_path):
    (tmp_path / "notes.txt").write_text("swordfish")
    paths = "~nobody-at-all/notes.txt", tmp_path / "notes.txt", tmp_path / "notes.txt"
    reads = [ToolCall(f"call{number}", "read_file", {"path": str(path)}) for number, path in enumerate(paths)]
    typed = [(b"> ", b"Read\n"), (b"reason] ", b"y\n"), (b"reason] ", b"\x03"), (b"reason] ", b"y\n")]
    last_keys = b""
    ours, theirs = os.openpty()
    with open(ours, "r+b", 0) as terminal, open(theirs, "r+b", 0) as its, anyio.fail_after(60):
        async with LoopbackServer(*reads, "Read it.") as server:
            command = ["setsid", "-cw", *COMMAND, "chat", *model_arguments(server, anyio_backend_name), "--tools"]
            async with await anyio.open_process(command, stdin=its, stdout=its, stderr=its) as process:
                for prompt, keys in [*typed, (b"> ", b"/quit\n")]:
                    shown = b""
                    while not shown.endswith(prompt):
                        with anyio.move_on_after(1) as quiet:
                            await anyio.wait_readable(ours)
                            shown += terminal.read(4096)
                        # readline misses a signal that comes just before it starts to wait for a key.
                        if quiet.cancelled_caught and last_keys == b"\x03" and not shown:
                            terminal.write(last_keys)
                    terminal.write(last_keys := keys)
    results = [request.json["messages"][-1]["content"] for request in server.requests[1:]]
    assert (process.returncode, "can't read ~nobody" in results[0], "denied" in results[1]) == (0, True, True)
    assert ["swordfish" in str(request.json) for request in server.requests] == [False, False, False, True]
