"""Our other interfaces, at a usual size and at ten times that. None may grow faster than its work."""

from .jobs import ANTHROPIC, RESPONSES, Job
from .lab import OURS, TRIO
from .report import Target

_TARGET = Target("Each interface's cost for a unit of work at ten times its usual size, over the usual", 1.5, True)


def _reply(use, kind="text", api=ANTHROPIC):
    return [Job(api, kind, size, use, count=20_000 // size) for size in (1000, 10_000)], lambda job: job.size


def _run(use):
    return [Job(ANTHROPIC, "turns", size, use, count=200 // size) for size in (20, 200)], _messages_sent


def _messages_sent(job):
    """Each turn's request holds the whole history: 1 message, then 3, 5 and so on."""
    return job.size**2


def _history(use):
    jobs = [Job(ANTHROPIC, "count", 10, use, count=4000 // size, history=size) for size in (200, 2000)]
    return jobs, lambda job: job.history


def _sized(use, reply, field, usual, api=ANTHROPIC):
    """Jobs whose work is in proportion to one of their fields."""
    job = Job(api, reply, 10, use)
    return [job._replace(**{field: size}) for size in (usual, 10 * usual)], lambda job: getattr(job, field)


_CASES = {
    "`client.stream`, a delta": _reply("deltas"),
    "`stream` function, a delta": _reply("module function"),
    "`complete`, a delta": _reply("complete"),
    "`complete`, then `EventStream`, a delta": _reply("EventStream"),
    "relay and its reader, a delta": _reply("relay"),
    "Vercel's protocol, a delta": _reply("vercel"),
    "AG-UI, a delta": _reply("ag-ui"),
    "`text_deltas()`, a delta": _reply("text_deltas"),
    "preview of a string, a delta": _reply("arguments", "call"),
    "preview of a list, a delta": _reply("arguments", "list"),
    "a citation for every ten deltas, a delta": _reply("deltas", "cited", RESPONSES),
    "`FallbackModel`, a delta": _reply("fallback"),
    "transform into sentences, a delta": _reply("transform"),
    "`tee`, a delta": _reply("tee"),
    "`merge` of two, a delta of each": _reply("merge"),
    "sync API, a delta": _reply("sync"),
    "tracing, a delta": _reply("tracing"),
    "`LimitedModel`, a queued reply": _sized("queue", "text", "queued", 100),
    "approvals, a call": _sized("approvals", "calls", "size", 100),
    "a PDF, a megabyte": _sized("file", "text", "megabytes", 2, RESPONSES),
    "agent, a delta": _reply("agent"),
    "harness, a delta": _reply("harness"),
    "many blocks, a delta": _reply("deltas", "blocks"),
    "agent, a message sent": _run("agent"),
    "harness, a message sent": _run("harness"),
    "request, a past message": _history("deltas"),
    "JSON form and request, a past message": _history("JSON form"),
}


def interfaces(lab, report):
    """Every other interface, at its usual size and at ten times that."""
    rows = {}
    for label, (jobs, work) in _CASES.items():
        rows[label] = row = {}
        for size, job in zip(("usual", "ten times"), jobs, strict=True):
            for name, timing in lab.time({OURS: (OURS, job), TRIO: (TRIO, job)}, repeats=3).items():
                row[f"{size}, trio" if name == TRIO else size] = timing.cpu * 1e6 / job.count / work(job)
        report.check(_TARGET, label, row["ten times"] / row["usual"])
    report.table("Other interfaces: µs for each unit of work", rows)
