"""What the Converse API asks of a request: botocore's service model, and the rules that it can't state."""

import base64
import functools
import re

from tests.wires.anthropic.rules import check_thinking

_AS_ANTHROPIC = {"toolResult": "tool_result", "reasoningContent": "thinking"}


@functools.cache
def service_model():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime")


def check_request(body: dict) -> None:
    from botocore.validate import ParamValidator

    shape = service_model().operation_model("ConverseStream").input_shape
    report = ParamValidator().validate({"modelId": "m", **body}, shape)
    assert not report.has_errors(), report.generate_report()
    _check_values(body, shape)
    _check_history(body["messages"], has_tools="toolConfig" in body)

    _check_documents(body["messages"])
    assert all(block["text"].strip() for block in body.get("system", ()) if "text" in block)
    blocks = [*body.get("system", ()), *(block for message in body["messages"] for block in message["content"])]
    assert sum("cachePoint" in block for block in blocks) <= 4
    fields, inference = dict(body.get("additionalModelRequestFields", {})), body.get("inferenceConfig", {})
    if choice := body.get("toolConfig", {}).get("toolChoice"):
        assert "tool_choice" not in fields
        fields["tool_choice"] = {"type": next(iter(choice))}
    messages = [
        {
            "role": message["role"],
            "content": [
                {"type": _AS_ANTHROPIC.get(kind, kind)} for (kind,) in message["content"] if kind != "cachePoint"
            ],
        }
        for message in body["messages"]
    ]
    sampling = bool(inference.keys() & {"temperature", "topP"})
    check_thinking(fields, inference.get("maxTokens", 4096), sampling=sampling, messages=messages)


def _check_values(value, shape):
    """The enums, patterns, maximums and base64 of the service model, which botocore leaves to the server."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            _check_values(member, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            _check_values(item, shape.member)
    elif shape.type_name == "blob":
        base64.b64decode(value, validate=True)
    elif shape.type_name == "string":
        assert not shape.enum or value in shape.enum, value
        assert len(value) <= shape.metadata.get("max", len(value)), value
        assert re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value), value


def _check_documents(messages):
    names = []
    for blocks in (message["content"] for message in messages):
        kinds = {kind for block in blocks for kind in block}
        assert "document" not in kinds or "text" in kinds, "a document needs text beside it"
        assert not ("toolResult" in kinds and kinds & {"document", "video"})
        inner = [each for block in blocks for each in block.get("toolResult", {}).get("content", ())]
        names += [block["document"]["name"] for block in [*blocks, *inner] if "document" in block]
    assert all(re.fullmatch(r"[A-Za-z0-9_()\[\]-]+( [A-Za-z0-9_()\[\]-]+)*", name) for name in names)
    assert len(names) == len({name.lower() for name in names})


def _check_history(messages, has_tools):
    assert messages
    assert [message["role"] for message in messages] == (["user", "assistant"] * len(messages))[: len(messages)]
    seen, waiting = set(), []
    for message in messages:
        content = [block for block in message["content"] if "cachePoint" not in block]
        assert content
        assert "reasoningContent" not in content[-1]
        assert all(block["text"].strip() for block in content if "text" in block)
        calls = [block["toolUse"] for block in content if "toolUse" in block]
        results = [block["toolResult"] for block in content if "toolResult" in block]
        assert has_tools or not (calls or results), "calls and results need a toolConfig"
        for call in calls:
            assert call["toolUseId"] not in seen and isinstance(call["input"], dict)
            seen.add(call["toolUseId"])
        if message["role"] == "assistant":
            waiting = [call["toolUseId"] for call in calls if call.get("type") != "server_tool_use"]
            continue
        assert not calls
        assert all("toolResult" in block for block in content[: len(results)]), "results come first"
        assert sorted(result["toolUseId"] for result in results) == sorted(waiting)
        waiting = []
        for result in results:
            assert result["content"] and all(block["text"].strip() for block in result["content"] if "text" in block)
            assert result.get("status") != "error" or all("text" in block for block in result["content"])
    assert not waiting
    if messages[-1]["role"] == "assistant" and (text := messages[-1]["content"][-1].get("text")):
        assert text == text.rstrip()
