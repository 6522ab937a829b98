"""Thinking between <think> tags."""

import pytest

from tests.wires.support import decode, exchange, plain_model

from .support import call, chunk, deltas, next_request, sse

pytestmark = pytest.mark.anyio

MODEL = plain_model("openai-completions")


def reply(*texts, ending="stop"):
    return sse(*[chunk(content=text) for text in texts], chunk(ending))


@pytest.mark.parametrize(
    ("whole", "thinking", "text"),
    [
        ("\n<think>a<b</th</think>\n\nHi <think>", "a<b</th", "Hi <think>"),
        ("<think>a</think> \n\n    code\n", "a", "    code\n"),
        ("<think>a</think>  Hi", "a", "Hi"),
        ("<thinking>a</thinking>", "", "<thinking>a</thinking>"),
        ("<think></think>Hi", "", "Hi"),
        (" <thin>Hi</think>", "", " <thin>Hi</think>"),
        ("Use <think>x</think>", "", "Use <think>x</think>"),
        ("<thi", "", "<thi"),
    ],
)
async def test_tags_are_read_wherever_they_are_split(whole, thinking, text):
    for pieces in [[*whole], *([whole[:at], whole[at:]] for at in range(len(whole)))]:
        message = await decode(MODEL, reply(*pieces))
        assert (message.thinking, message.text) == (thinking, text)


async def test_text_that_was_held_back_keeps_its_pieces_and_its_place():
    events, _ = await exchange(MODEL, sse(chunk(content="\n"), chunk(content="<"), call(0, "1", "f", "{}"), "[DONE]"))
    assert deltas(events) == ["\n", "<", "{}"]


async def test_text_that_was_held_back_survives_a_cut():
    message = await decode(MODEL, sse(chunk(content="<thi")))
    assert (message.text, message.failure.kind) == ("<thi", "truncated")


@pytest.mark.parametrize(("ending", "stop"), [("length", []), ("stop", ["nk>"])])
async def test_thinking_that_was_cut_stays_thinking(ending, stop):
    message = await decode(MODEL, reply("<think>cut </t", "hi", ending=ending), stop=stop)
    assert (message.thinking, message.text) == ("cut </thi", "")


async def test_a_finished_reply_that_never_closes_the_tag_is_the_answer():
    message = await decode(MODEL, reply("<thi", "nk> is a", " tag <"))
    assert (message.text, message.stop_reason) == ("<think> is a tag <", "stop")
    assert (await next_request(MODEL, message))["messages"][1] == {"role": "assistant", "content": message.text}


async def test_a_call_inside_the_tag_leaves_it_thinking():
    message = await decode(MODEL, sse(chunk(content="<think>a"), call(0, "1", "f", "{}"), chunk("stop")))
    assert (message.thinking, message.text, message.stop_reason) == ("a", "", "toolUse")


async def test_a_tag_is_text_once_the_server_has_set_thinking_apart_itself():
    message = await decode(MODEL, sse(chunk(reasoning_content="Hm"), chunk("stop", content="<think> is a tag.")))
    assert (message.thinking, message.text) == ("Hm", "<think> is a tag.")


async def test_a_quirk_leaves_the_tags_in_the_text():
    model = plain_model(MODEL.api, quirks={"think_tags": False})
    assert (await decode(model, reply("<think>a</think>b"))).text == "<think>a</think>b"


async def test_the_thinking_goes_back_between_its_tags():
    body = await next_request(MODEL, await decode(MODEL, reply("<think>a</think>b")))
    assert body["messages"][1] == {"role": "assistant", "content": "<think>a</think>b"}
