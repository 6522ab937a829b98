"""Vercel's AI SDK 6 and 7 and AG-UI's client, headless on Node, against two uvicorn workers that share a database."""

import base64
import json
import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path
from typing import get_args

import httpx
import pytest

from anyio_events import FailureKind
from tests.asgi.servers import PATIENCE, Worker
from tests.asgi.support import frames_of
from tests.asgi.support_chat import SECRET

HERE = Path(__file__).parent
PROTOCOL_OF = {"ai6": "vercel", "ai7": "vercel-7", "ag-ui": "ag-ui"}
ENDINGS = {"finish": "done", "abort": "stopped", "error": "failed", "RUN_FINISHED": "done", "RUN_ERROR": "failed"}


@pytest.fixture(scope="module")
def node():
    program = shutil.which("node") or pytest.skip("node is not on PATH")
    folder = os.environ.get("ANYIO_EVENTS_CLIENTS_DIR")
    if not (folder and Path(folder, "node_modules", "ai7").exists()):
        pytest.skip("install tests/asgi/clients/package.json in the folder that ANYIO_EVENTS_CLIENTS_DIR names")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([program, HERE / "clients" / "drive.mjs"], **pipes) as process:
        yield process
        process.kill()


@pytest.fixture(scope="module")
def workers(node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with Worker(folder) as first, Worker(folder) as second:
        yield first, second


class FrontEnd:
    """One chat in one client. Every step checks that the client neither threw nor warned, and saw no secret."""

    def __init__(self, node, workers, client, *, relay=False):
        self.node, self.workers, self.client = node, workers, client
        self.api = f"{'/relay' * relay}/{PROTOCOL_OF[client]}"
        self.user, self.chat = uuid.uuid4().hex, "a chat/é?"
        self.chat += self.user * relay
        self.path = f"{self.api}/a%20chat%2F%C3%A9%3F"
        self.open()

    def open(self, **options):
        options = {"client": self.client, "api": self.api, "origin": self.workers[0].origin} | options
        return self.do("open", chat=self.chat, user=self.user, **options)

    def reload(self):
        self.open()
        return self.do("load", path=f"{self.path}/messages")

    def do(self, action, **options):
        print(json.dumps({"action": action, **options}), file=self.node.stdin, flush=True)
        line = self.node.stdout.readline()
        self.state = json.loads(line)
        assert (self.state.get("thrown"), self.state["warnings"]) == (None, [])
        assert SECRET not in line
        return self

    def stop(self, worker):
        with httpx.Client(headers={"x-user": self.user}, timeout=PATIENCE) as http:
            http.post(f"{worker.origin}{self.path}/stop").raise_for_status()

    @property
    def ending(self):
        """Both clients accept a stream with no ending, so this checks that there is exactly one, at the end."""
        frames = frames_of(self.state["received"])
        assert [frame for frame in frames if frame["type"] in ENDINGS] == frames[-1:] != []
        assert '"streaming"' not in json.dumps(self.state["messages"])
        ending = "stopped" if frames[-1].get("outcome") == {"type": "cancelled"} else ENDINGS[frames[-1]["type"]]
        assert bool(self.state.get("error")) == (ending == "failed")
        return ending

    @property
    def refunds(self):
        file = self.workers[0].folder / "refunds"
        return file.read_text().split().count(self.user) if file.exists() else 0

    @property
    def shown(self):
        """What a user would see, in the same terms for both protocols."""
        read = shown_by_ag_ui if self.client == "ag-ui" else shown_by_vercel
        return [line for message in self.state["messages"] for line in read(message)]

    def shows_the_same_after_a_reload(self):
        before = self.shown
        return self.reload().shown == before


def shown_by_vercel(message):
    for part in message["parts"]:
        if part["type"] in ("text", "reasoning"):
            yield f"{message['role'] if part['type'] == 'text' else 'thinking'}: {part['text']}"
        elif part["type"] == "tool-web_search":
            yield f"{'searched' if part['state'] == 'output-available' else 'searching'}: {part['input']['queries']}"
        elif part["type"].startswith("tool-"):
            yield f"call: {part['type'].removeprefix('tool-')}"
            if part["state"] == "output-available":
                output = part["output"]
                yield f"result: {output if isinstance(output, str) else json.dumps(output, separators=(',', ':'))}"
            elif part["state"] in ("output-error", "output-denied"):
                yield f"result: {part.get('errorText', 'The tool call was denied.')}"
        elif part["type"].startswith("source-"):
            yield f"source: {part.get('url')}"
        elif part["type"] == "file":
            yield f"file: {part['filename']}"


def shown_by_ag_ui(message):
    role, content = message["role"], message.get("content")
    if message.get("activityType") == "web_search":
        yield f"{'searched' if content['done'] else 'searching'}: {content['queries']}"
    elif role == "activity":
        yield from (f"source: {source.get('url')}" for source in content.get("sources", ()))
    elif isinstance(content, list):
        yield from (f"file: {part['metadata']['filename']}" for part in content if "source" in part)
        yield from (f"{role}: {part['text']}" for part in content if "text" in part)
    elif content:
        yield f"{ {'reasoning': 'thinking', 'tool': 'result'}.get(role, role) }: {content}"
    yield from (f"call: {call['function']['name']}" for call in message.get("toolCalls", ()))


@pytest.fixture(params=PROTOCOL_OF)
def page(request, node, workers):
    return FrontEnd(node, workers, request.param)


WEATHER = ["user: weather", "thinking: Let me see.", "assistant: Checking.", "call: weather"]
WEATHER += ['result: {"degrees":3}', 'assistant: Got {"degrees":3}']
REFUNDED = ["call: refund", "result: refunded", "assistant: Got refunded"]
DENIED = ["call: refund", "result: The tool call was denied."]


def test_thinking_text_and_a_tool_with_progress(page):
    assert page.do("send", text="weather").ending == "done"
    assert page.shown == WEATHER
    assert "Asking again" in page.state["received"]
    assert page.state["ran"] == []
    assert page.shows_the_same_after_a_reload()


def test_a_tool_that_fails(page):
    assert page.do("send", text="broken").ending == "done"
    assert page.shown[1:] == ["call: broken", "result: The tool call failed.", "assistant: It failed."]
    assert page.shows_the_same_after_a_reload()


def test_an_approval_after_a_restart_and_a_reload(page, workers):
    assert page.do("send", text="refund").ending == "done"
    assert (page.shown, page.refunds) == (["user: refund", "call: refund"], 0)
    workers[0].stop()
    workers[0].start()
    assert page.reload().do("decide", approved=True).ending == "done"
    assert (page.shown[1:], page.refunds) == (REFUNDED, 1)
    assert page.shows_the_same_after_a_reload()


def test_a_denial(page):
    assert page.do("send", text="refund").do("decide", approved=False).ending == "done"
    assert (page.shown[1:], page.refunds) == ([*DENIED, "assistant: It failed."], 0)
    assert page.shows_the_same_after_a_reload()


def test_a_new_message_denies_what_awaits(page):
    assert page.do("send", text="refund").do("send", text="never mind").ending == "done"
    assert page.shown[-2:] == ["user: never mind", "assistant: You said: never mind"]
    assert (page.reload().shown[1:3], page.refunds) == (DENIED, 0)


def test_a_tool_that_the_browser_runs(page):
    assert page.do("send", text="where").do("decide", output="Oslo").ending == "done"
    assert page.shown[1:] == ["call: where", "result: Oslo", "assistant: Got Oslo"]
    assert page.state["ran"] == ["where"]
    assert page.shows_the_same_after_a_reload()


def test_an_approval_and_then_the_browsers_result_for_one_reply(page):
    assert page.do("send", text="both").do("decide", approved=True).ending == "done"
    assert page.do("decide", output="Oslo").ending == "done"
    assert (page.shown[-1], page.state["ran"], page.refunds) == ("assistant: Got Oslo", ["where"], 1)


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_reconnect_on_another_worker_and_a_stop_there(page, workers, reloaded):
    page.do("send", text="hang", until="far").do("disconnect")
    if reloaded:
        page.reload()
    page.do("resume", origin=workers[1].origin, until="far").stop(workers[1])
    assert page.do("finish").ending == "stopped"
    assert page.shown == ["user: hang", "thinking: Hm.", "assistant: so far"]
    assert page.shows_the_same_after_a_reload()


def test_a_reconnect_to_an_answer_that_went_on_after_an_approval(page, workers):
    page.do("send", text="refund and hang").do("decide", approved=True, until="Got").do("disconnect")
    page.reload().do("resume", origin=workers[1].origin, until="Got").stop(workers[0])
    assert page.do("finish").ending == "stopped"
    assert (page.shown[1:], page.refunds) == (REFUNDED, 1)


def test_a_stop_during_a_tool(page, workers):
    page.do("send", text="stuck", until="{}").stop(workers[1])
    assert page.do("finish").ending == "stopped"
    assert page.shown[1:] == ["call: stuck", "result: The tool call failed."]


def test_regenerating_and_editing(page):
    first = page.do("send", text="hello").do("send", text="random").shown
    assert page.do("regenerate").ending == "done"
    assert (page.shown[:3], len(page.shown)) == (first[:3], 4)
    assert page.shown != first
    assert page.shows_the_same_after_a_reload()
    assert page.do("edit", text="changed").shown == [*first[:2], "user: changed", "assistant: You said: changed"]
    assert page.shows_the_same_after_a_reload()


def test_each_failure_has_its_own_advice_and_keeps_the_text(page):
    errors, kinds = set(), set(get_args(FailureKind)) - {"invalid_output"}  # which goes back to the model
    for kind in kinds:
        page.chat = kind
        page.open()
        assert page.do("send", text=f"fail {kind}").ending == "failed"
        assert page.shown[-1] == "assistant: so far"
        advice, _, cause = page.state["error"].rpartition(" ")
        assert cause == f"({kind})"
        errors.add(advice)
    assert len(errors) == len(kinds)


def test_a_call_that_is_cut(page):
    assert page.do("send", text="cut").ending == "failed"
    assert (page.shown[1], page.state["ran"]) == ("call: weather", [])
    assert page.shows_the_same_after_a_reload()


def test_a_withdrawn_reply(page):
    assert page.do("send", text="draft").ending == "done"
    if page.client == "ai6":  # which can't take parts back
        types = [part["type"] for part in page.state["messages"][-1]["parts"]]
        assert types == ["step-start", "text", "data-withdrawn", "step-start", "text"]
    else:
        assert page.shown == ["user: draft", "assistant: You said: draft"]
    assert page.reload().shown == ["user: draft", "assistant: You said: draft"]


def test_an_upload_a_tools_file_and_sources(page):
    url = "data:application/pdf;base64," + base64.b64encode(b"%PDF-1.4 x").decode()
    page.do("send", text="files", file={"url": url, "mediaType": "application/pdf", "filename": "é.pdf"})
    assert page.shown == ["file: é.pdf", "user: files", "assistant: é.pdf:10"]
    assert page.do("send", text="cite").shown[-2:] == ["source: https://example.com/a", "source: None"]
    assert base64.b64encode(b"%PDF-1.4").decode() in page.do("send", text="photo").state["received"]
    assert page.shows_the_same_after_a_reload()


SEARCHED = ["searched: ['kettles']", "searched: ['blue kettles']", "assistant: It is so."]
SEARCHED += ["source: https://example.com/a", "source: None"]


def test_searches_and_their_sources(page):
    assert page.do("send", text="search").ending == "done"
    assert (page.shown[1:], page.state["ran"]) == (SEARCHED, [])
    assert page.shows_the_same_after_a_reload()


def test_a_reconnect_shows_each_search_once_and_a_stop_keeps_them(page, workers):
    page.do("send", text="search and hang", until="so.").do("disconnect")
    page.do("resume", origin=workers[1].origin, until="so.").stop(workers[1])
    assert page.do("finish").ending == "stopped"
    assert page.shown[1:4] == SEARCHED[:3]
    assert page.shows_the_same_after_a_reload()


@pytest.mark.parametrize(("how", "ending"), [(signal.SIGKILL, "failed"), (signal.SIGTERM, "stopped")])
def test_a_worker_that_is_killed_or_shut_down(page, workers, how, ending):
    page.do("send", text="hang", until="far")
    if how == signal.SIGKILL:
        page.do("disconnect").do("resume", origin=workers[1].origin, until="far")
    workers[0].process.send_signal(how)
    assert page.do("finish").ending == ending
    workers[0].process.wait(PATIENCE)
    workers[0].start()
    assert page.shown[-1] == "assistant: so far"
    assert page.shows_the_same_after_a_reload()
    assert page.do("send", text="again").ending == "done"


def test_a_worker_that_only_follows_shuts_down_and_its_client_sees_no_ending(node, workers):
    page = FrontEnd(node, workers, "ai7").do("send", text="hang", until="far").do("disconnect")
    page.do("resume", origin=workers[1].origin, until="far")
    workers[1].process.terminate()
    workers[1].process.wait(PATIENCE)
    workers[1].start()
    assert page.do("finish").state["error"] == "terminated"
    page.do("resume", until="far").stop(workers[1])
    assert (page.do("finish").ending, page.shown[-1]) == ("stopped", "assistant: so far")


@pytest.mark.parametrize("client", ["ai6", "ai7"])
def test_the_options_of_the_manuals_example(node, workers, client):
    page = FrontEnd(node, workers, client).open(api="/vercel/", automatic=True)
    assert page.do("resume").do("send", text="refund").do("decide", approved=True).ending == "done"
    assert (page.shown[1:], page.refunds) == (REFUNDED, 1)
    assert page.do("regenerate").do("decide", approved=False).shown[1:3] == DENIED
    page.do("send", text="queued").open(api="/vercel/", automatic=True).do("load", path=f"{page.path}/messages")
    assert page.do("decide", approved=True).shown[-2:] == ["result: notified", "assistant: Got notified"]
    assert page.do("send", text="queued").do("decide", approved=True).shown[-1] == "assistant: Got notified"
    assert "data-withdrawn" in page.do("send", text="draft").state["received"]


@pytest.mark.parametrize("client", PROTOCOL_OF)
def test_the_bare_relay(node, workers, client):
    page = FrontEnd(node, workers, client, relay=True)
    assert page.do("send", text="weather").shown == WEATHER
    assert page.do("send", text="refund").do("decide", approved=True).shown[-3:] == REFUNDED
    assert page.do("send", text="refund").do("send", text="where").do("decide", output="Oslo").ending == "done"
    assert page.do("send", text="fail auth").ending == "failed"
