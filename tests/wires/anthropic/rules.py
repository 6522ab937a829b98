"""What the Messages API asks of a request: the SDK's types, and the rules that types can't state."""

import collections.abc
import functools
import re
import types
import typing

import typing_extensions

# The SDK's types are for the newer version of the API, which dropped these. The version that we send has them.
_SAMPLING = {"temperature", "top_p", "top_k"}


def check_request(body: dict) -> None:
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    problem = _misfit({name: body[name] for name in body.keys() - _SAMPLING}, MessageCreateParamsStreaming)
    assert problem is None, problem
    messages = [{**message, "content": _blocks(message["content"])} for message in body["messages"]]
    _check_history(messages)
    _check_citations(messages, enforced="format" in body.get("output_config", {}))
    check_thinking(body, body["max_tokens"], sampling=bool(body.keys() & _SAMPLING), messages=messages)
    if "tool_choice" in body:
        assert body.get("tools")
    for tool in body.get("tools", ()):
        if "input_schema" in tool:
            assert tool["input_schema"]["type"] == "object"
            assert not tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}
    system = _blocks(body.get("system", []))
    assert all(block["text"].strip() for block in system)
    everything = [*body.get("tools", ()), *system, *(block for message in messages for block in message["content"])]
    assert sum("cache_control" in block for block in everything) <= 4


def check_thinking(fields, max_tokens, *, sampling, messages):
    thinking = fields.get("thinking", {})
    if thinking.get("type") == "enabled":
        assert 1024 <= thinking["budget_tokens"] < max_tokens
        assert fields.get("tool_choice", {}).get("type") not in ("any", "tool")
        openings = []
        for before, message in zip(messages[::2], messages[1::2], strict=False):
            if not any(block["type"] == "tool_result" for block in before["content"]):
                openings = []
            if before["content"][0]["type"] != "tool_result" or before["content"][-1]["type"] != "tool_result":
                openings += [block["type"] for block in message["content"]]
        if messages[-1]["content"][-1]["type"] == "tool_result":
            assert {"thinking", "redacted_thinking"} & {*openings}, "a tool loop must begin with thinking"
    if thinking.get("type") in ("enabled", "adaptive"):
        assert not sampling
        assert messages[-1]["role"] == "user" or messages[-1]["content"][-1]["type"] != "text", "no prefill"
    else:
        assert "block_binding" not in thinking


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_citations(messages, enforced):
    documents, has_results = [], False
    for outer in (block for message in messages for block in message["content"]):
        has_results = has_results or outer["type"].endswith("_tool_result")
        for block in _blocks(outer.get("content", [])) if outer["type"] == "tool_result" else [outer]:
            documents += [block] if block["type"] == "document" else []
            for citation in block.get("citations", ()) if block["type"] == "text" else ():
                assert has_results or citation.get("document_index", len(documents)) < len(documents), "no source"
    enabled = {"citations" in document for document in documents}
    assert len(enabled) <= 1 and not (enforced and True in enabled)


def _check_history(messages):
    assert [message["role"] for message in messages] == (["user", "assistant"] * len(messages))[: len(messages)]
    assert messages
    seen, waiting, on_server = set(), [], set()
    for message in messages:
        content = message["content"]
        assert content
        results = [block for block in content if block["type"] == "tool_result"]
        assert content[: len(results)] == results, "results come first"
        assert sorted(block["tool_use_id"] for block in results) == sorted(waiting)
        if message["role"] == "user" and len(results) < len(content):
            assert not on_server, "a server's call has no result"
        for result in results:
            inner = _blocks(result.get("content", []))
            assert all(block["text"].strip() for block in inner if block["type"] == "text")
            assert not result.get("is_error") or (inner and all(block["type"] == "text" for block in inner))
        waiting = []
        for block in content:
            if block["type"] == "text":
                assert block["text"].strip()
            elif block["type"] in ("thinking", "redacted_thinking"):
                assert block.get("signature") or block.get("data")
                assert block is not content[-1], "thinking can't end a message"
            elif block["type"] == "tool_use":
                assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", block["id"]) and block["id"] not in seen
                assert block["name"] and message["role"] == "assistant"
                seen.add(block["id"])
                waiting.append(block["id"])
            elif block["type"].endswith("_tool_use"):
                on_server.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                on_server.remove(block["tool_use_id"])
    assert not waiting
    last = messages[-1]["content"][-1]
    if messages[-1]["role"] == "assistant" and last["type"] == "text":
        assert last["text"] == last["text"].rstrip()


@functools.cache
def _fields(shape):
    return typing_extensions.get_type_hints(shape, include_extras=True)


def _misfit(value, shape):
    """Why ``value`` isn't a ``shape``, or None. pydantic would skip unknown keys, and not look inside an Iterable."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return _misfit(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        problems = []
        for each in arguments:
            problems.append(_misfit(value, each))
            if problems[-1] is None:
                return None
        return max(problems, key=lambda problem: problem.count(" > "))
    if typing_extensions.is_typeddict(shape) and isinstance(value, dict):
        fields = _fields(shape)
        required = {name for name, hint in fields.items() if typing.get_origin(hint) is typing.Required}
        if required - value.keys():
            return f"{shape.__name__} needs {required - value.keys()}"
        for name in sorted(value, key=lambda name: name != "type"):
            if name not in fields:
                return f"{shape.__name__} > has no {name}"
            if problem := _misfit(value[name], fields[name]):
                return problem if name == "type" else f"{name} > {problem}"
        return None
    if origin is typing.Literal:
        fits = value in arguments
    elif origin is dict:
        fits = isinstance(value, dict)
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(origin):
        if isinstance(value, list):
            return next(filter(None, (_misfit(item, arguments[0]) for item in value)), None)
        fits = False
    else:
        plain = origin is None and not typing_extensions.is_typeddict(shape)
        fits = plain and isinstance(value, int | float if shape is float else shape)
    return None if fits else f"{str(value)[:80]} is not {str(shape)[:80]}"
