"""The example chat page: its API on both servers, and the page itself in Chromium."""

import os
import runpy
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx
import pytest

from anyio_events import Client, get_model
from anyio_events.asgi import read_reply
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.asgi.servers import PATIENCE, serve
from tests.asgi.support import read_all

pytestmark = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])  # as Playwright needs

APP = Path(__file__).resolve().parents[2] / "docs" / "examples" / "chat_page" / "app.py"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


@asynccontextmanager
async def chat_page(model=None):
    example = runpy.run_path(str(APP))
    async with serve(example["create_app"](model) if model else example["app"], lifespan=True) as port:
        yield f"http://127.0.0.1:{port}"


@asynccontextmanager
async def visitor(url):
    async with httpx.AsyncClient(base_url=url, timeout=PATIENCE) as http:
        await http.post("/conversation")
        yield http


async def say(http, text):
    async with http.stream("POST", "/messages", json={"text": text}) as response:
        return (await read_all(read_reply(response)))[1]


@asynccontextmanager
async def until_text(http, text):
    async with http.stream("POST", "/messages", json={"text": text}) as response, read_reply(response) as events:
        while not (await events.receive()).partial.text:
            pass
        yield events


async def test_with_no_model_it_runs_and_says_so(monkeypatch):
    monkeypatch.delenv("CHAT_MODEL", raising=False)
    async with chat_page() as url, visitor(url) as http:
        assert "Stop" in (await http.get("/")).text
        async with until_text(http, "Hi") as events:
            async for event in events:
                if len(event.partial.text) > 20:
                    break
    assert events.partial.text.startswith("No model is configured")


async def test_a_stopped_reply_is_kept_and_goes_back_to_the_model():
    model = ScriptedModel(ScriptedReply("Once", hang=True), "Again")
    async with chat_page(model) as url, visitor(url) as http:
        async with until_text(http, "A story"):
            pass
        assert (await say(http, "Go on")).text == "Again"
        history = (await http.get("/messages")).json()
    assert [(each["text"], each["stopReason"]) for each in history] == (
        [("A story", None), ("Once", "aborted"), ("Go on", None), ("Again", "stop")]
    )
    assert [each.text for each in model.requests[1].context.messages] == ["A story", "Once", "Go on"]


async def test_a_message_from_a_second_tab_stops_the_first_tabs_reply():
    async with chat_page(ScriptedModel(ScriptedReply("Once", hang=True), "Again")) as url, visitor(url) as http:
        async with until_text(http, "A story") as first:
            await say(http, "Go on")
            assert (await first.result()).stop_reason == "aborted"
        assert [each["text"] for each in (await http.get("/messages")).json()] == ["A story", "Once", "Go on", "Again"]


async def test_visitors_have_separate_conversations():
    model = ScriptedModel("Noted", repeat=True)
    async with chat_page(model) as url, visitor(url) as first, visitor(url) as second:
        await say(first, "Private")
        assert (await second.get("/messages")).json() == []
        await say(second, "Hello")
        for cookies in ({}, {"visitor": "made-up"}):
            async with httpx.AsyncClient(base_url=url, cookies=cookies) as stranger:
                assert (await stranger.get("/messages")).status_code == 404
                assert (await say(stranger, "Hello")).failure.status == 404
    assert [[each.text for each in request.context.messages] for request in model.requests] == [["Private"], ["Hello"]]


@asynccontextmanager
async def chromium(url):
    api = pytest.importorskip("playwright.async_api")
    path = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    async with api.async_playwright() as playwright:
        async with await playwright.chromium.launch(executable_path=path, args=OFFLINE) as browser:
            page = await browser.new_page(viewport={"width": 760, "height": 540}, device_scale_factor=1.5)
            page.set_default_timeout(90_000)
            errors = []
            page.on("pageerror", lambda error: errors.append(error))
            await page.goto(url)
            yield page
            assert errors == []


async def submit(page, text):
    await page.fill("#text", text)
    await page.click("#send")


async def reply_longer_than(page, length):
    with anyio.fail_after(90):
        while len(text := await page.locator(".assistant").last.text_content()) <= length:
            await anyio.sleep(0.01)
    return text


@pytest.mark.live
@on_asyncio
async def test_in_chromium_html_shows_as_text():
    html = '<img src="x" onerror="document.title = 1"><b>bold</b> &amp; </p><script>document.title = 2</script>'
    async with chat_page(ScriptedModel(html)) as url, chromium(url) as page:
        await submit(page, html)
        for _ in ("streamed", "reloaded"):
            await reply_longer_than(page, len(html) - 1)
            await page.wait_for_selector("#send")
            assert await page.locator("#log p").all_text_contents() == [html, html]
            assert await page.locator("#log p *").count() == 0
            assert await page.title() == "Chat"
            await page.reload()


@pytest.mark.live
@on_asyncio
async def test_in_chromium_stop_keeps_the_text_and_frees_the_servers_slot(monkeypatch, tmp_path):
    """The screenshot in the manual is the one that this leaves in its temporary folder."""
    live = os.environ.get("ANYIO_EVENTS_LIVE_URL") or pytest.skip("ANYIO_EVENTS_LIVE_URL is not set")
    seed = 20_260_611  # which tells our requests from others' on the same server

    class Repeatable(Client):
        def stream(self, model, context, **settings):
            # The first reply can't end by itself.
            extra_body = {"seed": seed, "ignore_eos": len(context.messages) == 1}
            return super().stream(model, context, temperature=0.3, extra_body=extra_body, **settings)

    async def our_slots():
        async with httpx.AsyncClient(timeout=60) as http:
            slots = (await http.get(f"{live}/slots")).json()
        return [slot for slot in slots if slot["is_processing"] and slot["params"]["seed"] == seed]

    monkeypatch.setattr("anyio_events.Client", Repeatable)
    async with chat_page(get_model("llamacpp/smollm2", base_url=f"{live}/v1")) as url, chromium(url) as page:
        await submit(page, "Write a long story about a lighthouse keeper.")
        early = await reply_longer_than(page, 0)
        later = await reply_longer_than(page, max(len(early), 150))
        assert later.startswith(early)
        [slot] = await our_slots()
        await page.click("#stop")
        await page.wait_for_selector('[data-note="Stopped"]')
        shown = await page.text_content(".assistant")
        assert shown.startswith(later)
        with anyio.fail_after(60):
            while busy := await our_slots():
                [slot] = busy
        assert slot["next_token"][0]["n_remain"] > 500  # It was stopped, and didn't run out of tokens.

        await submit(page, "Thanks. Why is the sky blue?")
        await reply_longer_than(page, 80)
        await page.screenshot(path=tmp_path / "chat-page.png")
        await page.wait_for_selector("#send")
        answer = await page.locator(".assistant").last.text_content()

        await page.reload()
        await page.wait_for_selector('[data-note="Stopped"]')
        kept, kept_answer = await page.locator(".assistant").all_text_contents()
        assert kept.startswith(shown)
        assert kept_answer == answer
        assert await page.locator("[data-note]").count() == 1
