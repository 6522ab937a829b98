"""Previews that parse only the tail say just what parsing the whole text would."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Model
from anyio_events.llm import MessageWriter, _preview
from anyio_events.llm._json import preview_json

MODEL = Model("m", "api", "vendor")
TEXTS = st.text('a,:"\\[]{}\n é🦉\ud83d\ude00', max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=20,
)


def check_every_prefix(text, step):
    preview, read = _preview.Preview(), []
    preview._checkpoint = preview._checkpoint._replace(next_at=0)
    for end in [*range(0, len(text) + step, step), len(text) // 2]:
        value = preview.read(text[:end])
        assert repr(value) == repr(preview_json(text[:end])), text[:end]
        read.append((value, copy.deepcopy(value)))
    assert all(value == then for value, then in read)


@settings(max_examples=settings.default.max_examples * 2)
@given(st.lists(VALUES, min_size=2), st.sampled_from([None, 1]), st.integers(1, 9), st.booleans())
def test_any_json_at_any_point(monkeypatch, values, indent, step, raw_newlines):
    monkeypatch.setattr(_preview, "STEP", 1)
    text = json.dumps({"values": values}, indent=indent)
    check_every_prefix(text.replace(" \\n", " \n") if raw_newlines else text, step)


@pytest.mark.parametrize(
    "text",
    ['{"a": "xxxx", "b": [1, 2], "a": [3, 4], "b": "yyyy"} and, "more"', '"just a string"', "[1, 2,, 3]", "a, b"],
)
def test_odd_json(monkeypatch, text):
    monkeypatch.setattr(_preview, "STEP", 1)
    check_every_prefix(text, 1)


@pytest.mark.parametrize("value", ["line\n" * 4000, "é" * 4000, [{"id": n, "tags": ["a"]} for n in range(800)]])
@pytest.mark.parametrize("fence", [None, "", "```json\n"], ids=["arguments", "output", "fenced output"])
def test_the_work_grows_with_the_text_and_not_with_its_square(monkeypatch, value, fence):
    parsed = []
    for name in ("parse_model_json", "preview_json"):
        parse = getattr(_preview, name)
        monkeypatch.setattr(_preview, name, lambda text, f=parse, **how: (parsed.append(len(text)), f(text, **how))[1])
    text, writer = (fence or "") + json.dumps({"value": value}), MessageWriter(MODEL)
    if fence is None:
        writer.start_tool_call(0, "id", "tool")
    for at in range(0, len(text), 20):
        (writer.arguments if fence is None else writer.text)(0, text[at : at + 20])
        preview = writer.partial.content[0].arguments if fence is None else writer.partial.output_preview
    assert preview == {"value": value}
    assert 0 < max(parsed) < 3 * _preview.STEP
