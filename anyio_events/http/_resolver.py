"""Find a host's addresses. Nothing is cached, but connections that open at the same time share one look-up.

Otherwise a batch of a thousand requests would queue for the threads, and with a slow name server, time out there.
"""

import functools
import itertools
import socket

import anyio
from anyio.lowlevel import RunVar

from ._threads import in_thread

Address = tuple[socket.AddressFamily, str]


class _LookUp:
    """``outcome`` stays None if the task that was looking is cancelled. One of those that wait then takes over."""

    def __init__(self) -> None:
        self.over = anyio.Event()
        self.outcome: list[Address] | OSError | None = None


_under_way: RunVar[dict[tuple[str, int], _LookUp]] = RunVar("_under_way")


async def resolve(host: str, port: int) -> list[Address]:
    """The addresses, in the order in which to try them."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            socket.inet_pton(family, host)
        except OSError:
            continue
        return [(family, host)]

    _under_way.set(under_way := _under_way.get({}))
    while True:
        if (look_up := under_way.get((host, port))) is not None:
            await look_up.over.wait()
        else:
            look_up = under_way[host, port] = _LookUp()
            try:
                # Not anyio.getaddrinfo(), which queues behind whatever else the program runs in threads.
                look_up.outcome = await in_thread(functools.partial(_ask_the_system, host, port))
            except OSError as error:
                look_up.outcome = error
            finally:
                del under_way[host, port]
                look_up.over.set()
        if isinstance(look_up.outcome, OSError):
            raise OSError(*look_up.outcome.args)  # a new one for each task, since raising changes its traceback
        if look_up.outcome is not None:
            return look_up.outcome


def _ask_the_system(host: str, port: int) -> list[Address]:
    by_family: dict[socket.AddressFamily, list[Address]] = {}
    for family, _, _, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        by_family.setdefault(family, []).append((family, str(address[0])))
    # Alternate the families, so that a broken one costs a single head start.
    return [address for row in itertools.zip_longest(*by_family.values()) for address in row if address]
