"""The commands, as processes."""

import json
import signal

import anyio
import pytest

from anyio_events import ThinkingContent, Usage
from anyio_events.cli import main
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerResponse

from .support import COMMAND, model_arguments, read_rest, read_until, run_command

pytestmark = pytest.mark.anyio

HOSTILE = "a\x1b]0;title\x07\x9b2J\rb\u202e"


async def test_the_demo_needs_no_key_and_ignores_a_proxy(anyio_backend_name, monkeypatch):
    async with LoopbackServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        status, out, err = await run_command("demo", "--backend", anyio_backend_name)
    assert (status, err, proxy.connections) == (0, "", 0)
    for shown in ("scripted", "[thinking]", "tool call", "'aborted', kept text: 'Once upon", "tool result: Beijing"):
        assert shown in out
    assert out.index("refund awaits approval") < out.index("approves refund") < out.index("order 7 is refunded")


async def test_ask_prints_only_the_text_to_standard_output(anyio_backend_name):
    reply = ScriptedReply([ThinkingContent("hmm"), "Blue ", HOSTILE], usage=Usage(3, 4))
    async with LoopbackServer(reply) as server:
        arguments = model_arguments(server, anyio_backend_name)
        status, out, err = await run_command("ask", *arguments, "--system", "Be brief.", "-", input=b"Why?")
    assert (status, out) == (0, "Blue a\\x1b]0;title\\x07\\x9b2Jb\\u202e\n")
    assert err == "[thinking] hmm\n[3 in, 4 out, cost unknown]\n"
    assert [message["content"] for message in server.requests[0].json["messages"]] == ["Be brief.", "Why?"]


async def test_ask_prints_events_as_json(anyio_backend_name):
    async with LoopbackServer(HOSTILE) as server:
        status, out, _ = await run_command("ask", *model_arguments(server, anyio_backend_name), "--json", "Hi")
    events = [json.loads(line) for line in out.splitlines()]
    assert (status, out.isascii(), events[0]["type"], events[-1]["type"]) == (0, True, "start", "done")
    assert "".join(event.get("delta", "") for event in events) == events[-1]["message"]["content"][0]["text"] == HOSTILE


async def test_a_failure_exits_non_zero_with_its_cause(anyio_backend_name):
    async with LoopbackServer(ServerResponse.error(404, "no such model\x1b[2J")) as server:
        status, out, err = await run_command("ask", *model_arguments(server, anyio_backend_name), "Hi")
    assert (status, out) == (1, "")
    assert err.startswith("[error (invalid_request): HTTP 404: no such model\\x1b[2J")


async def test_ctrl_c_prints_what_arrived(anyio_backend_name):
    async with LoopbackServer(ScriptedReply("So far", hang=True)) as server:
        command = [*COMMAND, "ask", *model_arguments(server, anyio_backend_name), "Hi"]
        async with await anyio.open_process(command) as process:
            await read_until(process.stdout, b"So far")
            process.send_signal(signal.SIGINT)
            assert await read_rest(process.stderr) == "[aborted; kept 6 characters]\n"
        assert process.returncode == 130
        await server.wait_closed()


def test_ctrl_c_while_the_prompt_is_being_typed(monkeypatch):
    class Keyboard:
        def read(self):
            signal.raise_signal(signal.SIGINT)
            pytest.fail("the read went on after Ctrl-C")

    monkeypatch.setattr("sys.stdin", Keyboard())
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["ask", "-m", "llamacpp/m", "-"]) == 130
    finally:
        signal.signal(signal.SIGINT, before)


async def test_an_unknown_vendor_is_a_usage_error():
    status, _, err = await run_command("ask", "-m", "nobody/m", "Hi")
    assert (status, "unknown vendor" in err, "Traceback" in err) == (2, True, False)


async def test_models_lists_what_matches():
    status, out, _ = await run_command("models", "Anthropic/claude-sonnet-4-6")
    assert status == 0
    assert any(line.startswith("anthropic/claude-sonnet-4-6 ") and "high" in line for line in out.splitlines())
    assert "gpt" not in out
    assert (await run_command("models", "no such thing"))[0] == 1


async def test_ask_attaches_files_and_names_one_that_it_cannot_read(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"\xef\xbb\xbfBuy milk.\r\n")
    async with LoopbackServer("Milk.") as server:
        arguments = ["ask", *model_arguments(server, "asyncio"), "What?", "--file"]
        assert (await run_command(*arguments, str(tmp_path / "notes.txt")))[:2] == (0, "Milk.\n")
        for path, why in (tmp_path / "none.pdf", "No such file"), (tmp_path, "not a regular file"):
            status, _, err = await run_command(*arguments, str(path))
            assert (status, why in err, str(path) in err) == (2, True, True)
    [request] = server.requests
    assert "Buy milk." in str(request.json["messages"])


async def test_ask_searches_and_lists_each_source_once(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    citation = {"type": "web_search_result_location", "url": "https://example.org/a", "title": "A\n\x1b[2J"}
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "trio news"}}
    frames = [
        {"type": "message_start", "message": {"id": "m"}},
        {"type": "content_block_start", "index": 0, "content_block": search},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "News."}},
        *[{"type": "content_block_delta", "index": 1, "delta": {"type": "citations_delta", "citation": citation}}] * 2,
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {frame['type']}\ndata: {json.dumps(frame)}\n\n" for frame in frames).encode()
    async with LoopbackServer(ServerResponse(body)) as server:
        model = ["-m", "anthropic/claude-sonnet-4-6", "--base-url", server.url]
        status, out, err = await run_command("ask", *model, "--search", "News?")
    assert (status, out) == (0, "News.\n"), err
    assert server.requests[0].json["tools"][0]["name"] == "web_search"
    assert err.splitlines()[:-1] == ["[searching: trio news]", "[source 1: A \\x1b[2J, https://example.org/a]"]
