"""What the writer makes of output, usage, citations and searches."""

import pytest

from anyio_events import AssistantMessage, Context, Message, Model, Prices, ReplyError, Usage, from_json, to_json
from anyio_events.llm import Citation, MessageWriter, Request, Schema, Search, TextDeltaEvent

MODEL = Model("m", "api", "vendor", prices=Prices(1e6, 2e6, searches=10))


def answer(text, reason="stop", **how):
    writer = MessageWriter(MODEL, read_output=Schema.of(dict[str, str]).read)
    writer.text(0, text)
    writer.set_stop_reason(reason, **how)
    return writer.finish().partial


@pytest.mark.parametrize(
    "form",
    [
        "```json\n{}\n```",
        "```\r\n{}\r\n```\r\n",
        "Here:\n```JSON\n{}\n```\nDone.",
        "````json\n{}\n````",
        "```json{}```",
        "~~~\n{}\n~~~",
    ],
)
def test_json_in_a_fence_is_the_value(form):
    assert answer(form.replace("{}", '{"a": "```b```"}')).output == {"a": "```b```"}


@pytest.mark.parametrize(
    "text",
    [
        "Sure!",
        '{"a": "cut ```{}```',
        '{"a": 1}',
        '```json\n{"a": "b"}\n```\nor\n```json\n{"a": "c"}\n```',
        '```\n{"a": "',
    ],
)
def test_a_whole_reply_that_does_not_fit_is_told_apart_and_goes_back_as_it_was(text):
    message = from_json(to_json(answer(text)), Message)
    assert (message.failure.kind, message.failure.retryable) == ("invalid_output", False)
    assert Request(MODEL, Context([message])).turns()[0].content[0].text == text


def test_a_reply_with_more_to_do_says_so_and_is_no_invalid_output():
    assert answer("Searching", paused=True).unfinished == "paused"
    assert answer("Let me look", "toolUse").unfinished == "no_call"
    assert answer("{}").unfinished is None


def test_a_call_cut_by_the_limit_is_as_without_output_type():
    writer = MessageWriter(MODEL, read_output=Schema.of(dict).read)
    writer.start_tool_call(0, "id", "tool")
    writer.arguments(0, '{"a": ')
    writer.set_stop_reason("length")
    assert writer.finish().reason == "length"
    assert answer('{"a": ', "length").failure.kind == "truncated"


def test_arguments_that_were_encoded_twice_are_a_whole_call():
    writer = MessageWriter(MODEL)
    writer.start_tool_call(0, "id", "tool")
    writer.arguments(0, r'"{\"a\": 1}"')
    assert writer.finish().message.tool_calls[0].arguments == {"a": 1}


def test_patterns_that_python_cannot_run_leave_the_rest_checked():
    properties = {"a": {"pattern": r"^\p{L}+$"}, "pattern": {"pattern": r"^(?<year>\d{4})$"}}
    schema = {"properties": properties, "patternProperties": {r"\p{L}": {}}, "additionalProperties": False}
    convert = Schema.of(schema).convert
    assert convert({"a": "é", "pattern": "2027", "b": 1})
    assert Schema.of(schema).json == schema
    with pytest.raises(ValueError, match="soon"):
        convert({"pattern": "soon"})


def test_a_sum_with_a_reply_that_has_no_counts_is_not_final():
    writer = MessageWriter(MODEL)
    writer.set_usage(input=1, output=2, reasoning=1, searches=100)
    done, stopped = writer.finish().message, MessageWriter(MODEL).abort().error
    assert (done.usage.cost.searches, done.usage.cost.total) == (1, 6)
    both = sum([done.usage, done.usage])
    assert both == sum([done.usage, done.usage], Usage())
    assert (both.final, both.reasoning, both.searches, both.cost.total) == (True, 2, 200, 12)
    for messages in ([done, stopped], [stopped, done], from_json(to_json([stopped, stopped, done]), list[Message])):
        for total in (sum(each.usage for each in messages), sum((each.usage for each in messages), Usage())):
            assert (total.final, total.cost) == (False, done.usage.cost)


@pytest.mark.parametrize("asked", [True, False])
def test_citations_and_searches_are_in_the_snapshots_as_they_arrive(asked):
    events, source = [], Citation("https://a/")
    writer = MessageWriter(MODEL, events.append, search_events=asked)
    writer.search("s")
    writer.search("s", ["owls"])
    writer.text(0, "Owls")
    writer.cite(0, source)
    writer.text(0, " hoot.")
    writer.end(0)
    writer.cite(0, source)
    message = writer.finish().message
    assert [len(event.partial.citations) for event in events if event.type == "text_delta"] == [0, 1]
    assert (message.citations, message.searches) == ([source, source], (Search(("owls",), True),))
    told = [event.search for event in events if event.type == "search"]
    assert told == ([Search(), Search(("owls",)), *message.searches] if asked else [])
    for model, kept in ((MODEL, 2), (Model("m", "api", "other"), 0)):
        assert len(Request(model, Context([message])).turns()[0].content[0].citations) == kept


@pytest.mark.parametrize("end", [MessageWriter.finish, MessageWriter.abort])
def test_what_a_decoder_holds_back_is_written_before_any_ending(end):
    writer = MessageWriter(MODEL)
    writer.before_end(lambda: writer.text(0, "<thi"))
    assert end(writer).partial.text == end(writer).partial.text == "<thi"


def test_events_are_frozen_values_that_match_by_position():
    event = TextDeltaEvent(0, "a", partial=AssistantMessage("a"))
    same = TextDeltaEvent(content_index=0, delta="a", partial=AssistantMessage("b"))
    assert {event, same} == {event} and not event != same and event != TextDeltaEvent(0, "b", partial=event.partial)  # noqa: SIM202
    assert repr(event) == "TextDeltaEvent(content_index=0, delta='a')"
    assert TextDeltaEvent.__match_args__ == ("content_index", "delta")
    with pytest.raises(AttributeError):
        event.delta = "b"


@pytest.mark.parametrize("end", [MessageWriter.abort, lambda writer: writer.fail(ReplyError("bad", "protocol"))])
def test_a_flush_that_raises_does_not_keep_a_reply_from_ending(end):
    writer = MessageWriter(MODEL)
    writer.before_end(lambda: 1 / 0)
    writer.before_end(lambda: writer.text(0, "held"))
    event = end(writer)
    assert (event.type, event.partial.text) == ("error", "held")
