"""Arguments that people bring along from other clients."""

import anyio
import httpx
import pytest

from anyio_events import Client, Context, Tool, complete, get_model, stream
from anyio_events.testing import ScriptedModel, ScriptedReply


def test_a_sync_http_client_is_refused_at_once():
    with httpx.Client() as http_client, pytest.raises(TypeError, match=r"httpx\.AsyncClient"):
        Client(http_client=http_client)


@pytest.mark.parametrize("verify", [False, "authority.pem"])
def test_what_httpx_takes_as_verify_is_no_ssl_context(verify):
    with pytest.raises(TypeError, match="SSLContext"):
        Client(ssl_context=verify)


def test_a_base_url_may_be_an_sdks_url_object():
    assert get_model("openai/m", base_url=httpx.URL("http://127.0.0.1:1/v1")).base_url == "http://127.0.0.1:1/v1"


@pytest.mark.anyio
async def test_a_system_prompt_tools_and_sampling_are_settings():
    model, (one, two) = ScriptedModel("fine"), [Tool(name, "", {"type": "object"}) for name in ("one", "two")]
    settings = {"system_prompt": "Be brief.", "tools": [two], "tool_choice": "two", "top_p": 0.5, "seed": -1}
    await complete(model, Context("Hi", tools=[one]), stop="END", **settings)
    [request] = model.requests
    assert request.context == Context("Hi", "Be brief.", [one, two])
    assert (request.stop, request.top_p, request.seed) == (("END",), 0.5, -1)


def test_two_system_prompts_are_refused():
    with pytest.raises(ValueError, match="not both"):
        stream(ScriptedModel(), Context("Hi", "One."), system_prompt="Two.")


@pytest.mark.parametrize("setting", [{"top_p": 2}, {"seed": 0.5}, {"stop": ["a", ""]}, {"api_keys": {"a": 1}}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        stream(ScriptedModel(), "Hi", **setting)


@pytest.mark.anyio
async def test_a_task_groups_cancellation_stops_its_reply_while_the_block_is_shielded():
    async with anyio.create_task_group() as group:
        async with stream(ScriptedModel(ScriptedReply("kept", hang=True)), "Hi", task_group=group) as events:
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()
            with anyio.fail_after(10, shield=True):
                message = await events.result()
    assert (message.text, message.stop_reason) == ("kept", "aborted")
