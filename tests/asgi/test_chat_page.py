"""The example chat page, in Chromium."""

import os
import re
import runpy
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx
import pytest

from anyio_events import Citation, TextContent, get_model
from anyio_events.harness import AgentHarness
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.asgi.servers import PATIENCE, serve
from tests.services import Server

playwright = pytest.importorskip("playwright.async_api")
expect = playwright.expect
expect.set_options(timeout=PATIENCE * 1000)
pytestmark = pytest.mark.anyio

EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "chat_page"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
HANGS = ScriptedReply("so far", hang=True)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"  # as Playwright needs


@pytest.fixture(scope="module")
async def chromium():
    path = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    async with playwright.async_playwright() as driver:
        async with await driver.chromium.launch(executable_path=path, args=OFFLINE) as browser:
            yield browser


@asynccontextmanager
async def visit(chromium, url):
    async with await chromium.new_context(viewport={"width": 1000, "height": 660}, device_scale_factor=1.5) as context:
        context.set_default_timeout(PATIENCE * 1000)
        errors = []
        context.on("weberror", lambda event: errors.append(event.error))
        page = await context.new_page()
        await page.goto(url)
        yield page
        assert errors == []


@pytest.fixture
def chat_page(chromium, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)

    @asynccontextmanager
    async def chat_page(model, **options):
        app = runpy.run_path(str(EXAMPLE / "app.py"))["create_app"](model, f"sqlite:///{tmp_path}/chats.db", **options)
        async with serve(app, lifespan=True) as port, visit(chromium, f"http://127.0.0.1:{port}") as page:
            yield page

    return chat_page


async def submit(page, text):
    await page.fill("#text", text)
    await page.click("#send")


async def shows(page, *texts):
    await expect(page.locator("#log .text")).to_have_text(list(texts))


async def idle(page):
    await expect(page.locator("#send")).to_be_enabled()


async def test_one_command_starts_it_with_no_key_and_an_approval_survives_a_restart(chromium, tmp_path):
    """The screenshot in the manual is the one that this leaves in its temporary folder."""

    class Example(Server):
        def command(self):
            self.options["env"] = {"PORT": str(self.port), "PYTHONPATH": os.pathsep.join(sys.path)}
            return [sys.executable, "-B", EXAMPLE / "app.py"]

    with Example(tmp_path) as server:
        async with visit(chromium, f"http://127.0.0.1:{server.port}") as page:
            await page.click("text=What can this page do?")
            await expect(page.locator(".assistant")).to_contain_text("No model is configured")
            await page.click("#stop")
            await page.click("#new")
            await page.click("text=Show me some sources")
            await expect(page.locator(".sources a")).to_have_count(2)
            await page.click("#new")
            await page.set_input_files("#files", {"name": "receipt.pdf", "mimeType": "", "buffer": b"%PDF-1.4"})
            await expect(page.locator("#attached")).to_contain_text("receipt.pdf")
            await submit(page, "My kettle leaks. Here is the receipt.")
            await expect(page.locator(".assistant")).to_contain_text("I have receipt.pdf")
            await submit(page, "Please refund order 7.")
            await expect(page.locator(".approval .primary")).to_be_enabled()
            await expect(page.locator("#chats a:not(.live)")).to_have_count(3)
            await page.screenshot(path=tmp_path / "chat-page.png")

            server.stop()
            await expect(page.locator("#connection")).to_contain_text("Trying again")
            await anyio.to_thread.run_sync(server.start)
            await page.reload()
            await page.click("text=Approve")
            await expect(page.locator(".assistant").last).to_contain_text("on its way back")
            await expect(page.locator(".tool .state")).to_have_text(["done", "done"])

            await page.click("#chats a >> text=What can this page do?")
            await expect(page.locator(".note")).to_have_text("Stopped")
            page.on("dialog", lambda dialog: dialog.accept())
            await page.click('[aria-label="Delete What can this page do?"]')
            await expect(page.locator("#chats a")).to_have_count(2)
            await expect(page.locator("#welcome")).to_be_visible()


async def test_two_tabs_show_the_same_and_a_reload_lets_the_reply_go_on(chat_page):
    model = ScriptedModel("First", HANGS, "Elsewhere", "Third")
    async with chat_page(model) as page:
        await submit(page, "One")
        other = await page.context.new_page()
        await other.goto(page.url)
        await shows(other, "One", "First")
        await submit(other, "Two")
        await shows(page, "One", "First", "Two", "so far")
        await other.reload()
        await expect(other.locator("#stop")).to_be_visible()
        await shows(other, "One", "First", "Two", "so far")

        await other.fill("#text", "New")  # and sent at once after New chat
        await other.evaluate("document.querySelector('#new').click(); document.querySelector('#send').click()")
        await shows(other, "New", "Elsewhere")
        await page.click("#stop")
        await submit(page, "Three")
        await shows(page, "One", "First", "Two", "so far", "Three", "Third")
        await shows(other, "New", "Elsewhere")
    assert [len(request.context.messages) for request in model.requests] == [1, 3, 1, 5]


async def test_a_double_click_is_one_action(chat_page):
    model = ScriptedModel(HANGS, repeat=True)
    async with chat_page(model) as page:

        async def click_twice(selector, between):
            box = await page.locator(selector).bounding_box()
            for _ in range(2):
                await page.mouse.click(box["x"] + 10, box["y"] + 10)
                await between()

        await page.fill("#text", "Hi")
        await click_twice("#send", lambda: shows(page, "Hi", "so far"))
        assert (await (await page.request.get(page.url.partition("?")[0] + "chats/")).json())[0]["live"]
        await page.fill("#text", "A draft")
        await click_twice("#stop", lambda: idle(page))
        await expect(page.locator(".note")).to_have_text("Stopped")
        assert (await page.input_value("#text"), len(model.requests)) == ("A draft", 1)


async def test_a_failure_says_what_to_do_and_can_be_tried_again(chat_page):
    async with chat_page(ScriptedModel(ScriptedReply(failure="auth"), "Hello")) as page:
        await submit(page, "Hi")
        for _ in ("streamed", "reloaded"):
            await expect(page.locator(".failure")).to_contain_text("no valid API key for the model. Ask whoever")
            await page.reload()
        await page.click("text=Try again")
        await shows(page, "Hi", "Hello")


async def test_what_cannot_be_sent_stays_in_the_input_with_a_notice(chat_page):
    model = ScriptedModel("Hello")
    async with chat_page(model) as page:
        await page.keyboard.insert_text("x" * 20_001)
        await page.click("#send")
        await expect(page.locator("#notice")).to_contain_text("the limit is 20,000")
        assert len(await page.input_value("#text")) == 20_001
        await page.set_input_files("#files", {"name": "big", "mimeType": "text/plain", "buffer": bytes(10_000_001)})
        await expect(page.locator("#notice")).to_contain_text("big wasn't attached")

        await page.context.set_offline(True)
        await submit(page, "Hi")
        await expect(page.locator("#notice")).to_have_text("Your message wasn't sent. You are offline.")
        await shows(page)
        await page.context.set_offline(False)
        await page.click("#send")
        await shows(page, "Hi", "Hello")
        assert (await page.input_value("#text"), len(model.requests)) == ("", 1)


@pytest.mark.parametrize("fault", ["error", "frozen"])
async def test_a_history_that_does_not_come_is_asked_for_again(chat_page, fault):
    async with chat_page(ScriptedModel("Hello")) as page:
        await submit(page, "Hi")
        await shows(page, "Hi", "Hello")
        asked = anyio.Event()

        async def fail(route):
            asked.set()
            await (route.fulfill(status=500) if fault == "error" else anyio.lowlevel.checkpoint())

        await page.clock.install()
        await page.route("**/messages", fail)
        await page.reload()
        await asked.wait()
        await page.clock.fast_forward(9000)
        await expect(page.locator("#connection")).to_contain_text("Trying again")
        await page.unroute_all(behavior="ignoreErrors")
        await page.clock.fast_forward(9000)
        await shows(page, "Hi", "Hello")
        await expect(page.locator("#connection")).to_be_empty()


async def test_html_shows_as_text_and_only_web_addresses_are_links(chat_page):
    html = '<img src="x" onerror="document.title = 1"><b>bold</b> &amp; </p><script>document.title = 2</script>'
    citations = [Citation(url=url, title=html) for url in ("javascript:alert(1)", "https://example.com/", "data:,")]
    async with chat_page(ScriptedModel(ScriptedReply(TextContent(html, citations=tuple(citations))))) as page:
        await page.set_input_files("#files", {"name": "<b>.txt", "mimeType": "text/plain", "buffer": b"x"})
        await expect(page.locator("#attached")).to_contain_text("<b>.txt")
        await submit(page, html)
        for _ in ("streamed", "reloaded"):
            await shows(page, html, html)
            await expect(page.locator("#log a")).to_have_attribute("href", "https://example.com/")
            assert await page.locator("body :is(img, b, script)").count() == 0
            await page.reload()


async def test_searches_and_their_sources(chat_page):
    cited = TextContent("It is so.", citations=(Citation(url="https://example.com/a", title="A"),))
    async with chat_page(ScriptedModel(ScriptedReply(cited, searches=["kettles", "<b>blue</b>"])), search=True) as page:
        await submit(page, "Look it up")
        for _ in ("streamed", "reloaded"):
            await expect(page.locator(".tool .brief")).to_have_text(["kettles", "<b>blue</b>"])
            await expect(page.locator(".tool .state")).to_have_text(["done", "done"])
            await expect(page.locator(".sources li")).to_have_text(["A example.com"])
            await page.reload()


@pytest.mark.live
async def test_stop_keeps_the_text_and_frees_the_slot_of_a_real_server(chat_page, monkeypatch):
    live = os.environ.get("ANYIO_EVENTS_LIVE_URL") or pytest.skip("ANYIO_EVENTS_LIVE_URL is not set")
    seed = 20_260_611  # which tells our request from others' on the same server

    def endless(model, **options):
        extra_body = {"seed": seed, "ignore_eos": True}  # so that the reply can't end by itself
        return AgentHarness(model, **options | {"tools": [], "max_tokens": 1024, "extra_body": extra_body})

    async def our_slots():
        async with httpx.AsyncClient(timeout=PATIENCE) as http:
            slots = (await http.get(f"{live}/slots")).json()
        return [slot for slot in slots if slot["is_processing"] and slot["params"]["seed"] == seed]

    monkeypatch.setattr("anyio_events.harness.AgentHarness", endless)
    async with chat_page(get_model("llamacpp/smollm2", base_url=f"{live}/v1")) as page:
        await submit(page, "Write a long story about a lighthouse keeper.")
        await expect(page.locator(".assistant .text")).to_have_text(re.compile(".{150}", re.DOTALL))
        shown = await page.text_content(".assistant .text")
        [slot] = await our_slots()
        await page.click("#stop")
        with anyio.fail_after(PATIENCE):
            while busy := await our_slots():
                [slot] = busy
        assert slot["next_token"][0]["n_remain"] > 500  # It was stopped, and didn't run out of tokens.
        await page.reload()
        await expect(page.locator(".note")).to_have_text("Stopped")
        assert (await page.text_content(".assistant .text")).startswith(shown)
