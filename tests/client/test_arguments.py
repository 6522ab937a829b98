"""Arguments that people bring along from other clients."""

import httpx
import pytest

from anyio_events import Client, get_model


def test_a_sync_http_client_is_refused_at_once():
    with httpx.Client() as http_client, pytest.raises(TypeError, match=r"httpx\.AsyncClient"):
        Client(http_client=http_client)


@pytest.mark.parametrize("verify", [False, "authority.pem"])
def test_what_httpx_takes_as_verify_is_no_ssl_context(verify):
    with pytest.raises(TypeError, match="SSLContext"):
        Client(ssl_context=verify)


def test_a_base_url_may_be_an_sdks_url_object():
    assert get_model("openai/m", base_url=httpx.URL("http://127.0.0.1:1/v1")).base_url == "http://127.0.0.1:1/v1"
