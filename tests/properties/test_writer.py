"""Any calls on the writer give a valid protocol; and when the writer is broken, these properties say so."""

import attrs
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from anyio_events import Model, ReplyError, ToolCall, to_json
from anyio_events.llm import Citation, _snapshots, _writer
from anyio_events.provider import MessageWriter
from anyio_events.testing import check_protocol

KEYS = st.integers(0, 1)
TEXT = st.sampled_from(["a", "bc", "é", "\ud83d", "\ude00", "x\ud83d", "", None])
JSON = st.sampled_from(["{}", '{"a":', "1}", '{"a":"\ud83d', '\ude00"}', r'{"a":"\ud83d"}', "[]", "null", " ", None])


def call(method, *arguments, **keywords):
    return st.tuples(st.just(method), st.tuples(*arguments), st.fixed_dictionaries(keywords))


CONTENT = st.one_of(
    call("text", KEYS, TEXT),
    call("thinking", KEYS, TEXT),
    call("start_tool_call", KEYS, TEXT, TEXT.map(str)),
    call("arguments", KEYS, JSON),
    call("end", KEYS, cut=st.booleans()),
)
ENDINGS = st.one_of(call("finish"), call("abort"), call("fail", TEXT.map(lambda text: ReplyError(str(text), "server"))))
OTHERS = st.one_of(
    call("start_text", KEYS),
    call("start_thinking", KEYS, redacted=st.booleans()),
    call("sign", KEYS, TEXT, st.none() | st.fixed_dictionaries({"a": TEXT})),
    call("written", KEYS),
    call("cite", KEYS, st.builds(Citation, TEXT, data=st.none() | st.fixed_dictionaries({"a": TEXT}))),
    call("search", KEYS, st.lists(TEXT.map(str), max_size=2), done=st.booleans()),
    call("server_item", st.fixed_dictionaries({"a": TEXT})),
    call("set_response_id", TEXT),
    call("set_usage", input=st.none() | st.integers(), output=st.integers(), cost=st.none() | st.floats()),
    call("set_stop_reason", st.sampled_from(["stop", "length", "toolUse", ReplyError("no", "content_filter")]), TEXT),
)
RUNS = st.builds(
    lambda before, ending, after: [*before, ending, *after],
    st.lists(st.booleans().flatmap(lambda other: OTHERS if other else CONTENT), min_size=8, max_size=40)
    | st.lists(CONTENT, min_size=8, max_size=40),
    ENDINGS,
    st.lists(CONTENT | OTHERS | ENDINGS, max_size=4),
)


def check_run(calls, random):
    events, at_the_time = [], {}

    def emit(event):
        if random.random() < 0.5:
            at_the_time[len(events)] = to_json(event.partial)
        events.append(event)

    writer = MessageWriter(Model("m", "api", "vendor"), emit, search_events=True)
    for method, arguments, keywords in calls:
        getattr(writer, method)(*arguments, **keywords)
        random.choice(events).partial  # noqa: B018
    shuffled = {at: events[at].partial for at in random.sample(range(len(events)), len(events))}
    check_protocol(events, writer.partial)
    assert all(events[at].partial == snapshot for at, snapshot in shuffled.items()), "a snapshot has changed"
    assert all(to_json(shuffled[at]) == then for at, then in at_the_time.items()), "a snapshot has changed"


@settings(max_examples=settings.default.max_examples * 3)
@given(RUNS, st.randoms(use_true_random=True))
def test_any_calls_give_a_valid_protocol_with_snapshots_read_in_any_order(calls, random):
    check_run(calls, random)


def endless(original):
    def terminate(self, event):
        self._emit(event)
        return event

    return terminate


def leaves_blocks_open(original):
    return lambda self: (self._open.clear(), original(self))[1]


def forgets_content(original):
    return lambda self, *more, **ending: attrs.evolve(original(self, *more, **ending), content=())


def trusts_any_arguments(original):
    return lambda text: {}


def previews_as_whole(original):
    def at(self, position):
        block = original(self, position)
        return attrs.evolve(block, complete=True) if isinstance(block, ToolCall) else block

    return at


BREAKAGES = {
    "events after the end": (MessageWriter, "_terminate", endless, 1),
    "blocks left open at done": (MessageWriter, "finish", leaves_blocks_open, 2),
    "one shared snapshot, as in pi": (
        _snapshots.Transcript,
        "at",
        lambda at: lambda self, _: at(self, len(self.log)),
        3,
    ),
    "an ending that loses content": (MessageWriter, "_message", forgets_content, 4),
    "cut arguments taken as whole": (_writer, "parse_model_json", trusts_any_arguments, 5),
    "a preview taken as whole": (_snapshots.Block, "at", previews_as_whole, 5),
    "surrogates let through": (_writer, "valid_text", lambda _: str, 6),
}


@pytest.mark.parametrize(("owner", "name", "breaking", "invariant"), BREAKAGES.values(), ids=BREAKAGES)
def test_a_broken_writer_is_caught(monkeypatch, owner, name, breaking, invariant):
    monkeypatch.setattr(owner, name, breaking(getattr(owner, name)))
    search = settings(max_examples=500, phases=[Phase.generate], report_multiple_bugs=False, derandomize=True)
    with pytest.raises(AssertionError, match=f"invariant {invariant} "):
        search(given(RUNS, st.randoms(use_true_random=True))(check_run))()
