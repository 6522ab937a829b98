"""Writes the events of Responses replies."""

from openai.types.responses import Response, ResponseCompletedEvent, ResponseFailedEvent, ResponseIncompleteEvent

from tests.wires.support import plain_model

MODEL = plain_model("openai-responses")

_ENDINGS = {"completed": ResponseCompletedEvent, "incomplete": ResponseIncompleteEvent, "failed": ResponseFailedEvent}


def event(type, index=0, **fields):
    return {"type": f"response.{type}", "output_index": index, **fields}


def added(item, index=0):
    return event("output_item.added", index, item=item)


def done(item, index=0):
    return event("output_item.done", index, item=item)


def message(*texts, id="msg_1", **fields):
    content = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content, **fields}


def reasoning(*texts, id="rs_1", **fields):
    return {"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": t} for t in texts], **fields}


def function_call(arguments="", id="fc_1", call_id="call_1", **fields):
    return {"type": "function_call", "id": id, "call_id": call_id, "name": "f", "arguments": arguments, **fields}


def web_search(id="ws_1"):
    return {"type": "web_search_call", "id": id, "status": "completed", "action": {"type": "search", "query": "q"}}


def ending(*output, status="completed", **fields):
    """The last event, made and validated by the SDK's types."""
    fixed = {"id": "resp_1", "created_at": 0, "model": "m", "object": "response", "parallel_tool_calls": True}
    response = Response(**fixed, tool_choice="auto", tools=[], output=list(output), status=status, **fields)
    made = _ENDINGS[status](type=f"response.{status}", response=response, sequence_number=9)
    return made.model_dump(mode="json", exclude_unset=True)
