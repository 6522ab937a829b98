"""One contender's process: ``python -m tests.benchmarks.worker MODULE VARIANT``. A job a line in, a sample a line out.

A module of ``contenders`` has ``connect(job, variant)``, an async context manager. It gives ``ask(prompt)``.
"""

import gc
import importlib
import json
import os
import sys
import time

import anyio

from .jobs import STARTS_A_SECOND, Job


async def sample(connect, variant, job):
    results = []

    async def requests():
        for _ in range(job.count):
            results.append(await ask(job.prompt))

    async with connect(job, variant) as ask:
        await ask(job.warm_up_prompt)
        gc.collect()
        cpu, wall = time.process_time(), time.perf_counter()
        async with anyio.create_task_group() as group:
            start = anyio.current_time()
            for number in range(job.streams):
                if (due := start + number / STARTS_A_SECOND) > anyio.current_time():
                    await anyio.sleep_until(due)
                group.start_soon(requests)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {"cpu": cpu, "wall": wall, "count": len(results), "distinct": list(set(map(json.dumps, results)))}


def main(module, variant):
    connect = importlib.import_module(f"{__package__}.contenders.{module}").connect
    for line in sys.stdin:
        job = Job(**json.loads(line)["job"])
        os.environ["HTTPS_PROXY"] = job.proxy
        backend = "trio" if variant == "trio" else "asyncio"
        print(json.dumps(anyio.run(sample, connect, variant, job, backend=backend)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
