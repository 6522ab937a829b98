"""What the runner asks of a contender, and the conversation that every contender sends."""

from typing import NamedTuple

ANTHROPIC = "anthropic-messages"
CHAT = "openai-completions"
RESPONSES = "openai-responses"
GOOGLE = "google-generative-ai"
BEDROCK = "bedrock-converse-stream"

MODELS = {
    ANTHROPIC: "anthropic/claude-sonnet-4-6",
    CHAT: "openai/gpt-4.1",
    RESPONSES: "openai/gpt-4.1",
    GOOGLE: "google/gemini-3.5-flash",
    BEDROCK: "amazon-bedrock/us.anthropic.claude-sonnet-4-6",
}
KEY = "not-a-key"
MAX_TOKENS = 4096
STARTS_A_SECOND = 250  # of concurrent streams; a core does about twice as many TLS handshakes
MARK = "#mark"  # in each past message and each tool, for the server to count


class Job(NamedTuple):
    """One sample. The prompt tells the server what to answer.

    Attributes:
        api: The wire.
        reply: A kind of reply in `replies.py`.
        size: Its size, mostly in deltas.
        use: What is read at each event (``deltas``, ``text`` or ``arguments``), or the name of an interface.
        rate: Deltas a second, or 0 for all at once.
        count: How many requests each stream makes, one after another.
        streams: How many run at once.
        history: How many past messages are sent, with a tenth as many tools.
        queued: How many replies are asked for at once, behind a limit.
        megabytes: The size of a file that is sent.
        tls: Whether to use the server's TLS port.
        proxy: The URL of a proxy to go through.
        url: The base URL, which the runner fills in.
    """

    api: str
    reply: str
    size: int
    use: str = "deltas"
    rate: int = 0
    count: int = 1
    streams: int = 1
    history: int = 0
    queued: int = 0
    megabytes: int = 0
    tls: bool = False
    proxy: str = ""
    url: str = ""

    @property
    def model_id(self):
        return MODELS[self.api].partition("/")[2]

    @property
    def prompt(self):
        return f"bench:{self.reply}:{self.size}:{self.rate}:"

    @property
    def warm_up_prompt(self):
        return f"bench:{self.reply}:{min(self.size, 5)}:0:"

    def past_messages(self):
        """Roles and texts, of about 500 characters each."""
        sentence = "The stream ends in one event, and keeps all that arrived. "
        return [("assistant" if n % 2 else "user", f"{MARK} {n}: {sentence * 8}") for n in range(self.history)]

    def tools(self):
        """Names, descriptions and schemas."""
        fields = {f"field_{n}": {"type": "string", "description": f"What field {n} is for."} for n in range(6)}
        schema = {"type": "object", "properties": fields, "required": ["field_0"]}
        return [(f"tool_{n}", f"{MARK} Does job {n}.", schema) for n in range(self.history // 10)]


class Result(NamedTuple):
    """What a contender got. ``watched`` is what it saw while streaming: the deltas' sum, or the last snapshot."""

    watched: str
    text: str
    arguments: list


async def look_up(city: str) -> str:
    """Look up today's weather."""
    return f"{MARK} Sunny in {city}."
