"""Snapshots that are read late, from another thread, or in a copy of their event."""

import copy
import itertools
import pickle
import sys

import pytest

from anyio_events import AssistantMessage, Model, ToolCall, from_json, to_json
from anyio_events.provider import MessageWriter

MODEL = Model("m", "api", "vendor")


def write(writer, events):
    for delta in "abc":
        writer.text(0, delta)
        assert events[-1].partial.text.endswith(delta)
    writer.sign(0, "signed")
    writer.set_usage(output=3)
    writer.text(1, "d")
    return writer.finish().message


class Intruder:
    """A trace function that reads the message before the nth line, as a thread might."""

    def __init__(self, writer, nth):
        self.writer, self.left = writer, nth

    def __call__(self, frame, event, _):
        if event == "line":
            self.left -= 1
            if self.left == 0:
                assert "abcd".startswith(self.writer.partial.text)
        return self


def test_a_read_between_any_two_lines_of_the_writer_changes_nothing():
    calm = []
    expected = write(MessageWriter(MODEL, calm.append), calm)
    tracer = sys.gettrace()
    for nth in itertools.count(1):
        events = []
        writer = MessageWriter(MODEL, events.append)
        sys.settrace(intruder := Intruder(writer, nth))
        try:
            message = write(writer, events)
        finally:
            sys.settrace(tracer)
        assert message == expected
        assert [event.partial for event in events] == [event.partial for event in calm]
        if intruder.left > 0:
            break


def test_reading_snapshots_after_the_end_visits_each_delta_a_few_times():
    class Deltas(list):
        visited = 0

        def __getitem__(self, which):
            found = super().__getitem__(which)
            self.visited += len(found)
            return found

    events = []
    writer = MessageWriter(MODEL, events.append)
    for _ in range(500):
        writer.text(0, "a")
    writer.finish()
    [block] = writer._transcript.blocks
    block.deltas = Deltas(block.deltas)
    assert [len(event.partial.text) for event in events] == [0, 0, *range(1, 501), 500, 500]
    assert block.deltas.visited <= 1000


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda event: pickle.loads(pickle.dumps(event))])
def test_a_copy_of_an_event_has_its_snapshot_and_nothing_later(duplicate):
    events = []
    writer = MessageWriter(MODEL, events.append)
    writer.text(0, "early")
    writer.start_tool_call(1, "id", "tool")
    writer.arguments(1, '{"word": "late"}')
    writer.finish()
    assert [(each, each.partial) for each in map(duplicate, events)] == [(each, each.partial) for each in events]
    assert b"late" not in pickle.dumps(events[2])


def test_a_preview_with_raw_newlines_runs_no_python_for_each_line():
    call = ToolCall("id", "tool", complete=False, raw_arguments='{\n"code": "' + 'a\\"\t\n' * 1000)
    calls = []
    profiler = sys.getprofile()
    sys.setprofile(lambda *event: calls.append(event))
    try:
        arguments = call.arguments
    finally:
        sys.setprofile(profiler)
    assert arguments == {"code": 'a"\t\n' * 1000}
    assert len(calls) < 200


@pytest.mark.parametrize(("number", "whole"), [("1e308", True), ("9" * 400, True), ("1e999", False), ("-1e999", False)])
def test_a_number_that_no_float_holds_makes_a_call_malformed(number, whole):
    writer = MessageWriter(MODEL)
    writer.start_tool_call(0, "id", "tool")
    writer.arguments(0, f'{{"a": [{{"b": {number}}}]}}')
    message = writer.finish().message
    assert message.content[0].complete is whole
    assert from_json(to_json(message), AssistantMessage) == message
