import subprocess
import sys

import anyio

COMMAND = [sys.executable, "-W", "error", "-m", "anyio_events"]


async def run_command(*arguments, input=b""):
    """Returns the exit status, standard output and standard error."""
    stdin = {"input": input} if input else {"stdin": subprocess.DEVNULL}
    ran = await anyio.run_process([*COMMAND, *arguments], check=False, **stdin)
    return ran.returncode, ran.stdout.decode(), ran.stderr.decode()


async def read_until(stream, wanted):
    seen = b""
    while wanted not in seen:
        seen += await stream.receive()
    return seen.decode()


async def read_rest(stream):
    return b"".join([piece async for piece in stream]).decode()


def model_arguments(server, backend):
    return ["-m", "llamacpp/scripted", "--base-url", f"{server.url}/v1", "--backend", backend]
