"""Errors are classified by what they say, the same for every vendor."""

import email.utils
import json
import time

import pytest

from anyio_events import AssistantMessage, Failure, ReplyError


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind", "retryable"),
    [
        (429, error("You exceeded your current quota", code="insufficient_quota"), "quota", False),
        (429, error("You exceeded your current quota", status="RESOURCE_EXHAUSTED"), "rate_limit", True),
        (429, error("Usage limit reached", code="1308"), "quota", False),
        (400, error("Your credit balance is too low"), "quota", False),
        (402, error("Pay"), "quota", False),
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limit", True),
        (413, error("Request too large on tokens per minute (TPM)", code="rate_limit_exceeded"), "rate_limit", True),
        (413, "", "context_overflow", False),
        (400, error("the request exceeds the available context size"), "context_overflow", False),
        (400, {"message": "Input is too long for requested model."}, "context_overflow", False),
        (400, {"error": "This model's maximum prompt length is 131072"}, "context_overflow", False),
        (400, error("max_tokens: 999999 > 64000, which is the maximum allowed"), "invalid_request", False),
        (400, error("filtered", code="content_filter"), "content_filter", False),
        (400, [error("API key expired.")], "auth", False),
        (404, "<html>Not Found</html>", "invalid_request", False),
        (408, "", "timeout", True),
        (409, "", "invalid_request", True),
        (500, error("oops"), "server", True),
        (529, error("Overloaded", type="overloaded_error"), "overloaded", True),
        (None, error("Overloaded", type="overloaded_error"), "overloaded", True),
        (None, error("Internal", type="api_error"), "server", True),
        (None, error("slow down", code=429), "rate_limit", True),
        (None, error("bad", type="invalid_request_error"), "invalid_request", False),
        (None, {"error": [[[[[[[None]]]]]]]}, "server", True),
    ],
)
def test_kinds(status, body, kind, retryable):
    raw = (body if isinstance(body, str) else json.dumps(body)).encode()
    failure = ReplyError.from_payload(raw, status=status).failure
    assert (failure.kind, failure.retryable, failure.status) == (kind, retryable, status)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, {}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, {}, 0.25),
        ({"x-amz-retry-after": "1500"}, {}, 1.5),
        ({"retry-after": "-3"}, {}, 0),
        ({"retry-after": "nan"}, {}, None),
        ({"retry-after": "soon"}, {}, None),
        ({}, error(details=[{"retryDelay": "31s"}]), 31),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, body, seconds):
    assert ReplyError.from_payload(body, status=429, headers=headers).failure.retry_after == seconds


def test_retry_after_as_a_date_and_the_servers_own_advice():
    headers = {"retry-after": email.utils.formatdate(time.time() + 3600, usegmt=True), "x-should-retry": "false"}
    failure = ReplyError.from_payload(b"", status=503, headers=headers).failure
    assert 3000 < failure.retry_after <= 3600
    assert not failure.retryable


def test_raise_for_error():
    AssistantMessage("fine").raise_for_error()
    with pytest.raises(ReplyError, match="why") as raised:
        AssistantMessage(stop_reason="error", error_message="why", failure=Failure("auth")).raise_for_error()
    assert raised.value.failure.kind == "auth"
