"""The workloads that are measured beside the peers, with their targets."""

from .jobs import ANTHROPIC, BEDROCK, CHAT, GOOGLE, MODELS, RESPONSES, STARTS_A_SECOND, Job
from .lab import AIOHTTP, FLOOR, OURS, PI, PYDANTIC, SDK, TRIO

DELTAS = 10_000
PYTHON_PEERS = (SDK, AIOHTTP, PYDANTIC)

_WIRES = {
    ANTHROPIC: "Anthropic",
    CHAT: "Chat Completions",
    RESPONSES: "Responses",
    GOOGLE: "Google",
    BEDROCK: "Bedrock",
}
_ASSEMBLED_BY_SDK = (ANTHROPIC, CHAT, RESPONSES)


def _on_wires(apis, *fields, **named):
    return {_WIRES[api]: Job(api, *fields, **named) for api in apis}


def _compare(lab, report, name, unit, jobs, contenders, *, per, target, pi_target=None):
    """Time each job, in µs for each of ``per(job)``, and hold it to its targets."""
    rows = {}
    for label, job in jobs.items():
        able = [each for each in contenders if (each, job.api) != (AIOHTTP, BEDROCK)]
        timings = lab.time(job, [OURS, TRIO, *able])
        rows[label] = row = {each: timing.cpu * 1e6 / per(job) for each, timing in timings.items()}
        workload, peer = f"{name}, {label}", min(row[each] for each in PYTHON_PEERS if each in row)
        report.bars[workload] = row[OURS], peer
        assembling = peer if job.api in _ASSEMBLED_BY_SDK else row[PYDANTIC]
        report.at_least(workload, "fastest assembling peer / ours", assembling / row[OURS], target)
        if pi_target and PI in row:
            report.at_least(workload, "pi-ai / ours", row[PI] / row[OURS], pi_target)
        report.trio(workload, row)
    report.table(f"{name}: µs {unit}", rows)


def _deltas(job):
    return job.size


def _requests(job):
    return job.count


def burst(lab, report):
    """10,000 text deltas at once, on each wire."""
    jobs = _on_wires(MODELS, "text", DELTAS)
    contenders = [FLOOR, *PYTHON_PEERS, PI]
    _compare(lab, report, "Burst of text", "a delta", jobs, contenders, per=_deltas, target=5, pi_target=2)


def snapshots(lab, report):
    """The same, reading the text so far at every event."""
    jobs = _on_wires(_ASSEMBLED_BY_SDK, "text", DELTAS, "text")
    _compare(lab, report, "Text so far at every event", "a delta", jobs, PYTHON_PEERS, per=_deltas, target=3)


def call(lab, report):
    """A 100 KB tool call in 10-byte deltas. Google's API sends calls whole."""
    jobs = _on_wires([*_ASSEMBLED_BY_SDK, BEDROCK], "call", DELTAS)
    _compare(lab, report, "100 KB tool call", "a delta", jobs, PYTHON_PEERS, per=_deltas, target=5)


def preview(lab, report):
    """The same, reading the arguments so far at every delta, beside the peers that preview open strings."""
    jobs = _on_wires([ANTHROPIC], "call", DELTAS, "arguments")
    contenders = [SDK, AIOHTTP, PI]
    _compare(lab, report, "Arguments at every delta", "a delta", jobs, contenders, per=_deltas, target=1, pi_target=1)


def short(lab, report):
    """Replies of 10 deltas, one after another, on one client."""
    jobs = _on_wires(_ASSEMBLED_BY_SDK, "text", 10, count=150)
    _compare(lab, report, "Short replies", "a reply", jobs, [FLOOR, *PYTHON_PEERS], per=_requests, target=2.5)


def history(lab, report):
    """Requests with 200 past messages and 20 tools."""
    jobs = _on_wires(_ASSEMBLED_BY_SDK, "count", 10, count=30, history=200)
    _compare(lab, report, "200 messages and 20 tools", "a request", jobs, PYTHON_PEERS, per=_requests, target=2)


def shapes(lab, report):
    """Bursts of other shapes."""
    kinds = {"non-ASCII text": "non-ascii", "thinking": "thinking", "1,000 blocks": "blocks"}
    jobs = {label: Job(ANTHROPIC, kind, DELTAS) for label, kind in kinds.items()}
    _compare(lab, report, "Other bursts", "a delta", jobs, [*PYTHON_PEERS, PI], per=_deltas, target=5)


def agent(lab, report):
    """An agent's streamed run, each turn of which has some text and one tool call."""
    jobs = {f"{turns} turns": Job(ANTHROPIC, "turns", turns, "agent", count=100 // turns or 1) for turns in (5, 200)}
    _compare(lab, report, "Agent", "a turn", jobs, [PYDANTIC], per=lambda job: job.size * job.count, target=3)


def paced(lab, report):
    """Many streams of 300 deltas, at 50 a second. With 20 streams, every read holds one event."""
    costs, delays = {}, {}
    contenders = [OURS, TRIO, FLOOR, SDK, AIOHTTP]
    for streams, tls in [(20, False), (300, False), (300, True), (1000, False), (1000, True)]:
        label = f"{streams:,} streams, {'TLS' if tls else 'plain'}"
        job = Job(ANTHROPIC, "text", 300, rate=50, streams=streams, tls=tls)
        timings = lab.time(job, contenders, repeats=2 if streams == 300 else 1, seconds=10)
        costs[label] = row = {name: timing.cpu * 1e6 / streams / job.size for name, timing in timings.items()}
        due = streams / STARTS_A_SECOND + job.size / job.rate
        delays[label] = {name: timing.wall - due for name, timing in timings.items()}
        if streams >= 300:
            report.bars[label] = row[OURS], min(row[SDK], row[AIOHTTP])
            report.at_least(label, "SDK / ours", row[SDK] / row[OURS], 2)
            report.at_least(label, "SDK on aiohttp / ours", row[AIOHTTP] / row[OURS], 1.5)
            report.at_most(label, "ours / floor", row[OURS] / row[FLOOR], 1.5)
            report.trio(label, row)
    report.table("Streams at 50 deltas a second: µs a delta", costs)
    report.table("The same: seconds from when the last delta was due to the end", delays)


ALL = burst, snapshots, call, preview, shapes, short, history, agent, paced
