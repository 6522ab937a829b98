"""A state machine drives a stream, with real blocked tasks, beside a plain model of it."""

from contextlib import ExitStack

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from anyio_events import NoResultError

from .support import make_stream

MAX_BUFFER = 2
PENDING = object()


class Machine(RuleBasedStateMachine):
    def __init__(self, portal):
        super().__init__()
        self.portal = portal
        self.events = make_stream(max_buffer=MAX_BUFFER)
        self.cleanup = ExitStack()
        self.cleanup.enter_context(portal.wrap_async_context_manager(self.events.running(self.idle)))
        self.unread, self.result, self.count = [], PENDING, 0
        self.reader, self.senders, self.waiters = None, [], []

    @staticmethod
    async def idle(events):
        await anyio.sleep_forever()

    def teardown(self):
        self.cleanup.close()
        self.settle()

    def settle(self):
        self.portal.call(anyio.wait_all_tasks_blocked)

    def start(self, function, *arguments):
        future = self.portal.start_task_soon(function, *arguments)
        self.settle()
        return future

    def expect(self, event):
        accepted = self.result is PENDING
        if accepted:
            self.unread.append(event)
            self.result = event if isinstance(event, tuple) else PENDING
        return accepted

    @rule(terminal=st.sampled_from([False] * 9 + [True]))
    def push(self, terminal):
        self.count += 1
        event = ("done",) if terminal else self.count
        assert self.portal.call(self.events.push, event) == self.expect(event)

    @rule()
    def send(self):
        self.count += 1
        self.expect(self.count)
        self.senders.append(self.start(self.events.send, self.count))

    @rule()
    def receive(self):
        if self.reader is None:
            self.reader = self.start(self.events.receive)
        else:
            assert isinstance(self.start(self.events.receive).exception(0), anyio.BusyResourceError)

    @rule()
    def wait_for_result(self):
        self.waiters.append(self.start(self.events.result))

    @rule()
    def cancel_those_who_wait(self):
        for future in filter(None, [self.reader, *self.senders, *self.waiters]):
            future.cancel()
        self.reader, self.senders, self.waiters = None, [], []

    @precondition(lambda self: self.count > 3)
    @rule(from_thread=st.booleans())
    def abort(self, from_thread):
        self.expect(("aborted",))
        self.events.abort() if from_thread else self.portal.call(self.events.abort)

    @precondition(lambda self: self.count > 3)
    @rule(result=st.sampled_from(["given", NoResultError]))
    def end(self, result):
        self.result = result if self.result is PENDING else self.result
        self.portal.call(self.events.end, *([result] if result == "given" else []))

    @invariant()
    def agrees_with_the_model(self):
        self.settle()
        ended = self.result is not PENDING
        if self.reader is not None:
            assert self.reader.done() == bool(self.unread or ended)
            if self.reader.done():
                reader, self.reader = self.reader, None
                if self.unread:
                    assert reader.result() == self.unread.pop(0)
                else:
                    assert isinstance(reader.exception(), anyio.EndOfStream)
        blocked = len(self.unread) >= MAX_BUFFER and not ended and not self.waiters
        assert all(sender.done() != blocked for sender in self.senders)
        self.senders = self.senders if blocked else []
        for waiter in self.waiters:
            assert waiter.done() == ended
            assert not ended or (type(waiter.exception()) if waiter.exception() else waiter.result()) == self.result


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_stream_behaves_like_its_model(backend, monkeypatch):
    if backend == "asyncio":
        # anyio's own version polls ten times a second.
        async def blocked():
            for _ in range(12):
                await anyio.lowlevel.checkpoint()

        monkeypatch.setattr(anyio, "wait_all_tasks_blocked", blocked)
    with start_blocking_portal(backend) as portal:
        run_state_machine_as_test(lambda: Machine(portal))
