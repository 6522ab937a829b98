"""What every wire must do in the same way."""

import json

import pytest

from anyio_events import ImageContent, UserMessage

from .support import APIS, plain_model, request_body

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("api", APIS)
async def test_an_images_type_is_spelt_as_the_apis_want_it(api):
    body = json.dumps(await request_body(plain_model(api), [UserMessage([ImageContent(b"x", "Image/JPG; q=1")])]))
    assert "jpeg" in body and "JPG" not in body
