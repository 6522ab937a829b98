"""Replies in Gemini's form, checked against google-genai's types."""

import json

from google.genai import types

from tests.wires.support import plain_model

API = "google-generative-ai"
MODEL = plain_model(API)
SIGNED, ALSO_SIGNED = "c2lnbmVk", "YWxzbw=="


def chunk(*parts, stop=None, usage=None, candidate=(), **fields):
    made = {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **dict(candidate)}], **fields}
    if stop:
        made["candidates"][0]["finishReason"] = stop
    if usage:
        made["usageMetadata"] = {f"{name}TokenCount": count for name, count in usage.items()}
    return made


def call(name="lookup", **fields):
    return {"functionCall": {"name": name, **fields}}


def unchecked(*chunks):
    return b"".join(b"data: %s\r\n\r\n" % json.dumps(each).encode() for each in chunks)


def sse(*chunks):
    for each in chunks:
        types.GenerateContentResponse.model_validate_json(json.dumps(each))
    return unchecked(*chunks)


STOP = chunk({"text": ""}, stop="STOP")
