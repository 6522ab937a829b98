"""A harness is killed at random moments, and its file must hold all that it said was saved."""

import random
import subprocess
import sys
import time

import anyio
import pytest

from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel

VICTIM = """
import anyio, sys
from anyio_events import ToolCall
from anyio_events.agent import tool
from anyio_events.harness import AgentHarness, SavePointEvent, Session, SessionBeforeCompactEvent
from anyio_events.testing import ScriptedModel

@tool
async def dump() -> str:
    "Large, so that a kill can land inside a write."
    return "字" * 300_000

async def main():
    async with Session.open(sys.argv[1]) as session:
        model = ScriptedModel(ToolCall("c", "dump", {}), "Done.", repeat=True, context_window=1_000_000)
        harness = AgentHarness(model, session=session, tools=[dump])
        harness.on(SessionBeforeCompactEvent, lambda event: "Dumps.")
        harness.on(SavePointEvent, lambda event: print(event.leaf_id, len(session.branch()), flush=True))
        while True:
            await harness.prompt("Go")

anyio.run(main, backend=sys.argv[2])
"""


async def check_and_continue(path, save_points):
    async with Session.open(path) as session:
        branch = [entry.id for entry in session.branch()]
        for leaf_id, length in save_points:
            assert branch[int(length) - 1] == leaf_id
        await AgentHarness(ScriptedModel("Alive."), session=session).prompt("Still there?")
    again = await Session.read(path)
    assert [entry.id for entry in again.branch()][: len(branch)] == branch
    assert again.messages()[-1].text == "Alive."


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("runs", [2, pytest.param(200, marks=pytest.mark.slow)])
def test_nothing_saved_is_lost_to_a_kill(path, runs):
    rng, torn = random.Random(runs), 0
    for run in range(runs):
        backend = ("asyncio", "trio")[run % 2]
        if run % 5 == 0:  # each file goes through several crashes
            path.unlink(missing_ok=True)
        with subprocess.Popen(
            [sys.executable, "-c", VICTIM, path, backend], stdout=subprocess.PIPE, text=True
        ) as victim:
            try:
                printed = victim.stdout.readline()
                time.sleep(rng.uniform(0, 0.08))
                assert victim.poll() is None
            finally:
                victim.kill()
            printed += victim.stdout.read()
        save_points = [line.split() for line in printed.split("\n")[:-1]]
        assert save_points
        torn += not path.read_bytes().endswith(b"\n")
        anyio.run(check_and_continue, path, save_points, backend=backend)
    print(f"{runs} kills, {torn} of them inside a line")
