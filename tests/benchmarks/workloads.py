"""The workloads that are measured beside the peers, with their targets. A ratio is a peer's cost over ours."""

import shutil

from tests.http.tinyproxy import running_tinyproxy

from .jobs import ANTHROPIC, BEDROCK, CHAT, GOOGLE, MODELS, RESPONSES, STARTS_A_SECOND, Job
from .lab import BAML, FLOOR, HELPER, OURS, PI, PYDANTIC, SDK, SDK_DEFAULT, SDK_SYNC, TRIO
from .report import Target

DELTAS = 10_000

_WIRES = {
    ANTHROPIC: "Anthropic",
    CHAT: "Chat Completions",
    RESPONSES: "Responses",
    GOOGLE: "Google",
    BEDROCK: "Bedrock",
}
_MAIN_WIRES = (ANTHROPIC, CHAT, RESPONSES)
_TEXT_DELTAS = "`text_deltas()`"


def _on_wires(apis, *fields, **named):
    return {_WIRES[api]: Job(api, *fields, **named) for api in apis}


def _deltas(job):
    return job.size * job.count


def _requests(job):
    return job.count


def _compare(lab, report, target, unit, jobs, peers, *, per=_deltas, others=lambda job: {}):
    """Time each job, in µs for each of ``per(job)``, and hold it to ``target`` against the fastest of ``peers``.

    ``others(job)`` gives more columns, each as a contender and its job.
    """
    rows = {}
    for label, job in jobs.items():
        timings = lab.time({name: (name, job) for name in (OURS, TRIO, *peers)} | others(job))
        rows[label] = row = {name: timing.cpu * 1e6 / per(job) for name, timing in timings.items()}
        ratio = min(row[peer] for peer in peers) / row[OURS]
        report.check(target, label, ratio)
        report.bars[f"{target.workload}: {label}"] = ratio
        report.check_trio(f"{target.workload}, {label}", row)
    report.table(f"{target.workload}: µs {unit}", rows)
    return rows


def burst(lab, report):
    """10,000 text deltas at once, on each wire, as events and through text_deltas()."""

    def others(job):
        names = [FLOOR, PYDANTIC, PI, *([] if job.api == BEDROCK else [BAML])]  # BAML's Bedrock needs AWS's chain.
        return {_TEXT_DELTAS: (OURS, job._replace(use="text_deltas"))} | {name: (name, job) for name in names}

    jobs = _on_wires(MODELS, "text", DELTAS)
    for wire, row in _compare(lab, report, Target("A burst of text", 6), "a delta", jobs, [SDK], others=others).items():
        report.check(Target(f"The same, through {_TEXT_DELTAS}", 10), wire, row[SDK] / row[_TEXT_DELTAS])
        for peer in (BAML, PI):
            if peer in row:
                report.check(Target(f"A burst of text, against {peer}", 2), wire, row[peer] / row[OURS])


def thinking(lab, report):
    """10,000 deltas of thinking at once, on each wire."""
    _compare(lab, report, Target("A burst of thinking", 6), "a delta", _on_wires(MODELS, "thinking", DELTAS), [SDK])


def call(lab, report):
    """A 100 KB tool call in 10-byte deltas. Google's API sends calls whole."""
    jobs = _on_wires([*_MAIN_WIRES, BEDROCK], "call", DELTAS)
    _compare(lab, report, Target("A 100 KB tool call", 6), "a delta", jobs, [SDK])


def shapes(lab, report):
    """Bursts of other shapes."""
    jobs = {"non-ASCII text": Job(CHAT, "non-ascii", DELTAS), "1,000 blocks": Job(ANTHROPIC, "blocks", DELTAS)}
    _compare(lab, report, Target("Other bursts", 2), "a delta", jobs, [SDK])


def snapshots(lab, report):
    """Reading the text so far, or a 100 KB call's arguments so far, at every delta."""
    jobs = {"50 KB": Job(ANTHROPIC, "text", DELTAS, "text")}
    _compare(lab, report, Target("The text so far at every delta", 2), "a delta", jobs, [HELPER])
    kinds = {"a long string": "call", "a long list": "list"}
    jobs = {label: Job(ANTHROPIC, kind, DELTAS, "arguments") for label, kind in kinds.items()}
    _compare(lab, report, Target("A preview at every delta of 100 KB", 5), "a delta", jobs, [HELPER])


def short(lab, report):
    """Replies of 10 deltas, one after another, on one client."""
    jobs, target = _on_wires(_MAIN_WIRES, "text", 10, count=150), Target("Short replies on one client", 4)
    peers = [SDK, SDK_DEFAULT]
    _compare(lab, report, target, "a reply", jobs, peers, per=_requests, others=lambda job: {FLOOR: (FLOOR, job)})


def history(lab, report):
    """Requests with 200 past messages and 20 tools."""
    jobs, target = _on_wires(_MAIN_WIRES, "count", 10, count=30, history=200), Target("200 messages and 20 tools", 4)
    _compare(lab, report, target, "a request", jobs, [SDK, SDK_DEFAULT], per=_requests)


def agent(lab, report):
    """An agent's streamed run, each turn of which has some text and one tool call, beside pydantic-ai."""
    for turns, bound in ((5, 8), (200, 20)):
        jobs = {f"{turns} turns": Job(ANTHROPIC, "turns", turns, "agent", count=100 // turns or 1)}
        _compare(lab, report, Target(f"An agent's turn in a run of {turns}", bound), "a turn", jobs, [PYDANTIC])


def sync(lab, report):
    """A burst through anyio_events.sync, beside the SDKs' sync clients."""
    rows = {}
    for label, job in _on_wires(_MAIN_WIRES, "text", DELTAS).items():
        timings = lab.time({OURS: (OURS, job._replace(use="sync")), SDK_SYNC: (SDK_SYNC, job)})
        rows[label] = row = {name: timing.cpu * 1e6 / DELTAS for name, timing in timings.items()}
        report.bars[f"A burst through the sync API: {label}"] = ratio = row[SDK_SYNC] / row[OURS]
        report.check(Target("A burst through the sync API", 3), label, ratio)
    report.table("A burst through the sync API: µs a delta", rows)


def overheads(lab, report):
    """What a wrapper that only forwards, and tracing, add to a burst."""
    uses = {"plain": "deltas", "a forwarding wrapper": "wrapper", "tracing": "tracing"}
    job, rows = Job(ANTHROPIC, "text", DELTAS, count=2), {}
    for backend, contender in (("asyncio", OURS), ("trio", TRIO)):
        timings = lab.time({label: (contender, job._replace(use=use)) for label, use in uses.items()}, repeats=21)
        rows[backend] = row = {label: timing.cpu * 1e6 / _deltas(job) for label, timing in timings.items()}
        for label in list(uses)[1:]:
            target = Target(f"A burst's cost with {label}, over its cost without", 1.1, at_most=True)
            report.check(target, backend, row[label] / row["plain"])
    report.table("Wrapped and traced bursts: µs a delta", rows)


def proxy(lab, report):
    """Short replies over TLS, through tinyproxy and directly."""
    if not shutil.which("tinyproxy"):
        print("\nGoing on without the proxy: it needs tinyproxy.")
        return
    job, rows = Job(ANTHROPIC, "text", 10, count=150, tls=True), {}
    target = Target("A short reply's cost through a proxy, over its cost without", 1.5, at_most=True)
    with running_tinyproxy() as url:
        for backend, contender in (("asyncio", OURS), ("trio", TRIO)):
            timings = lab.time({"direct": (contender, job), "proxied": (contender, job._replace(proxy=url))})
            rows[f"{backend}, CPU"] = {name: timing.cpu * 1e6 / job.count for name, timing in timings.items()}
            rows[f"{backend}, clock"] = {name: timing.wall * 1e6 / job.count for name, timing in timings.items()}
            report.check(target, backend, timings["proxied"].cpu / timings["direct"].cpu)
    report.table("Short replies through a proxy: µs a reply", rows)


def paced(lab, report):
    """Many streams of 300 deltas, at 50 a second."""
    costs, delays = {}, {}
    for streams, tls in [(300, False), (300, True), (1000, False), (1000, True)]:
        label = f"{streams:,} streams, {'TLS' if tls else 'plain'}"
        job = Job(ANTHROPIC, "text", 300, rate=50, streams=streams, tls=tls)
        timings = lab.time({name: (name, job) for name in (OURS, TRIO, FLOOR, SDK)}, repeats=1)
        costs[label] = row = {name: timing.cpu * 1e6 / streams / job.size for name, timing in timings.items()}
        due = streams / STARTS_A_SECOND + job.size / job.rate
        delays[label] = {name: timing.wall - due for name, timing in timings.items()}
        report.bars[f"50 deltas a second: {label}"] = ratio = row[SDK] / row[OURS]
        report.check(Target("300 to 1,000 streams at 50 deltas a second", 2), label, ratio)
        report.check_trio(label, row)
    report.table("Many streams: µs a delta", costs)
    report.table("Many streams: seconds from when the last delta was due to the end", delays)


ALL = burst, thinking, call, shapes, snapshots, short, history, agent, sync, overheads, proxy, paced
