"""A reply's failure is an event or nothing, never an exception, even when it meets an abort."""

import pytest
from anyio.lowlevel import checkpoint

from anyio_events import stream
from anyio_events.testing import ScriptedModel, ScriptedReply

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("passes", range(5))
async def test_a_failure_in_the_same_step_as_an_abort_is_not_raised(passes):
    async with stream(ScriptedModel(ScriptedReply(failure="network")), "Hi") as events:
        for _ in range(passes):
            await checkpoint()
        events.abort()
    assert events.result_nowait().stop_reason in ("aborted", "error")
