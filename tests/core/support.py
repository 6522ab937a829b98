from anyio_events import EventStream


def make_stream(**options):
    """Events are anything; a tuple is terminal, and is the result."""
    options = {"on_abort": lambda: ("aborted",), "on_error": lambda error: ("error", error), **options}
    return EventStream(lambda event: isinstance(event, tuple), lambda event: event, **options)


async def read_all(events):
    return [event async for event in events]
