import httpx
import pytest

from anyio_events import Client


@pytest.fixture(params=["ours", "stock"])
async def client(request, client_tls):
    if request.param == "ours":
        async with Client(ssl_context=client_tls) as client:
            yield client
    else:
        async with httpx.AsyncClient(verify=client_tls) as http:
            async with Client(http_client=http) as client:
                yield client
            assert not http.is_closed
