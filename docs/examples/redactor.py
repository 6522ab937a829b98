"""Removes a secret from what a model says, even when the secret is split between deltas."""

import anyio

from anyio_events import TransformedModel
from anyio_events.agent import Agent
from anyio_events.testing import ScriptedModel, ScriptedReply


class Redactor:
    """Holds back only the end of the text that could be the start of ``secret``."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.held = ""

    def feed(self, text: str) -> str:
        *before, rest = (self.held + text).split(self.secret)
        starts = range(max(0, len(rest) - len(self.secret)), len(rest) + 1)
        cut = next(start for start in starts if self.secret.startswith(rest[start:]))
        self.held = rest[cut:]
        return "[redacted]".join([*before, rest[:cut]])

    def flush(self) -> str:
        # A reply that is stopped in the middle of the secret must not give its start away.
        return "[redacted]" if len(self.held) > 3 else self.held


async def main() -> None:
    careless = ScriptedModel(ScriptedReply("The code is sk-4711-0815, so keep it safe.", delta_size=3))
    agent = Agent(TransformedModel(careless, lambda: Redactor("sk-4711-0815")))
    messages = await agent.prompt("What is the code?")
    print(messages[-1].text)


if __name__ == "__main__":
    anyio.run(main)
