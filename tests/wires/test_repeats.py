"""Servers that repeat a call's arguments, on both of OpenAI's wires."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import Context
from anyio_events.provider import MessageWriter, Request, get_wire
from anyio_events_providers._shared.openai import arguments

from .openai_chat.support import call, chunk
from .openai_responses.support import added, done, ending, event, function_call
from .support import plain_model


def read(api, payloads):
    model = plain_model(api)
    writer = MessageWriter(model)
    decoder = get_wire(api).decoder(writer, Request(model, Context("Hi")))
    for payload in payloads:
        decoder.feed(b"", json.dumps(payload).encode())
    return writer.finish().partial.content


def chat(fragments):
    calls = [call(0, None, None, each) for each in fragments]
    return read("openai-completions", [call(0, "1", "f"), *calls, chunk("tool_calls")])


def chat_with_names(fragments):
    calls = [call(0, None, "f", each) for each in fragments]
    return read("openai-completions", [call(0, "1", "f"), *calls, chunk("tool_calls")])


def responses(fragments):
    deltas = [event("function_call_arguments.delta", delta=each) for each in fragments]
    return read("openai-responses", [added(function_call()), *deltas, done(function_call())])


wires = pytest.mark.parametrize("wire", [chat, chat_with_names, responses])
_leaves = st.sampled_from([1, True, "", "x", '{"a":', "}", "é🦉", "\\u"])
_values = st.recursive(_leaves, lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"a": inner}))


@st.composite
def split_arguments(draw):
    value = {"a": draw(_values), **draw(st.sampled_from([{}, {"b": 2}]))}
    text = json.dumps(value, separators=draw(st.sampled_from([None, (",", ":")])))
    edges = sorted({0, len(text), *draw(st.lists(st.integers(1, len(text)), max_size=6))})
    return value, [text[start:end] for start, end in itertools.pairwise(edges)]


@wires
@given(split_arguments())
def test_arguments_give_one_whole_call_however_they_are_repeated(wire, drawn):
    value, pieces = drawn
    so_far = list(itertools.accumulate(pieces))
    tellings = [pieces, [*pieces, so_far[-1]], [*pieces, json.dumps(value, indent=1)], [*so_far, so_far[-1]]]
    if wire is not chat_with_names:
        tellings.append(pieces + pieces)
    for fragments in tellings:
        assert [(each.complete, each.arguments) for each in wire(fragments)] == [(True, value)], fragments


@wires
@given(split_arguments())
def test_a_cut_call_never_becomes_whole(wire, drawn):
    _, pieces = drawn
    for fragments in (pieces[:-1], list(itertools.accumulate(pieces))[:-1]):
        assert not fragments or not wire(fragments)[0].complete


@wires
@pytest.mark.parametrize(
    ("fragments", "arguments"),
    [
        (['{"a": "P', '{"a": "Paris"}'], {"a": "Paris"}),
        (['{"a":1,', '{"a":1,"b":2}'], {"a": 1, "b": 2}),
        (['{"a":', '{"a":tr', '{"a":true}'], {"a": True}),
        (['{"a":', '{"a":tr', "ue}}"], {"a": {"a": True}}),
        (['{"a":', '{"a":"\n\\ud83d', '"}}'], {"a": {"a": "\n\ufffd"}}),
        (['{"a":', '{"a":1}'], None),
    ],
)
def test_a_fragment_is_a_repeat_only_if_it_cannot_be_more(wire, fragments, arguments):
    [made] = wire(fragments)
    assert (
        made.arguments == arguments if arguments else (made.complete, made.raw_arguments) == (False, "".join(fragments))
    )


@pytest.mark.parametrize("wire", [chat, responses])
def test_other_arguments_after_whole_ones_spoil_the_call(wire):
    assert [each.complete for each in wire(['{"a":1}', '{"a":2}'])] == [False]


def test_parallel_calls_that_are_all_told_again_at_the_end():
    calls = [call(0, "1", "f", '{"a":1}'), call(1, "2", "f", '{"a":1}')]
    content = read("openai-completions", [*calls, *calls, chunk("tool_calls")])
    assert [(each.id, each.complete) for each in content] == [("1", True), ("2", True)]


def test_the_placeholder_of_a_call_that_was_cut_is_not_its_arguments():
    call = {**function_call(), "arguments": "{}", "status": "in_progress"}
    [made] = read("openai-responses", [added(call), ending(call, status="incomplete")])
    assert not made.complete


@wires
def test_braces_in_a_string_do_not_make_the_arguments_be_parsed_again(wire, monkeypatch):
    parsed = []
    monkeypatch.setattr(arguments, "_parse_object", lambda text: parsed.append(text) or json.loads(text))
    [made] = wire(['{"a":"\\', '"', *["{x}"] * 500, '"}'])
    assert made.arguments == {"a": '"' + "{x}" * 500}
    assert len(parsed) <= 1
