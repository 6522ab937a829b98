"""What type checkers must accept and refuse in agents. An ignore that isn't needed is an error."""

from dataclasses import dataclass
from typing import Any, assert_type

from anyio_events.agent import Agent, Approve, Deny, tool
from anyio_events.harness import AgentHarness


@dataclass
class Ticket:
    title: str


@tool
async def bare(city: str) -> str:
    return city


@tool(needs_approval=True)
def with_options(count: int) -> int:
    return count


async def check(plain: Agent) -> None:
    agent = Agent("openai/gpt-5", tools=[bare, with_options], output_type=Ticket)
    assert_type(agent.output, Ticket | None)
    assert_type(AgentHarness(output_type=list[Ticket]).output, list[Ticket] | None)
    assert_type(Agent("openai/gpt-5", output_type={"type": "object"}).output, Any | None)
    (await plain.prompt([Approve("id"), "and more"]))[-1].text.upper()
    mixed = [Approve("1"), Deny("2")]
    await plain.prompt(mixed)
    await plain.prompt(7)  # type: ignore[arg-type]

    assert_type(await bare("Oslo"), str)
    await bare(7)  # type: ignore[arg-type]
    with_options(cuont=1)  # type: ignore[call-arg]
