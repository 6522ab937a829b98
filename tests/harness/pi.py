"""Runs JavaScript against the pi that ANYIO_EVENTS_PI_DIR holds."""

import json
import os
import shutil
import subprocess

PI_DIR = os.environ.get("ANYIO_EVENTS_PI_DIR")
MISSING = None if PI_DIR and shutil.which("node") else "needs node, and pi installed in ANYIO_EVENTS_PI_DIR"

SESSIONS = """
import * as pi from "@earendil-works/pi-agent-core/node";
const repo = new pi.JsonlSessionRepo({ fs: new pi.NodeExecutionEnv({ cwd: "." }), sessionsRoot: input.root ?? "." });
"""


def run_pi(script, folder=PI_DIR, **arguments):
    """``script`` finds ``arguments`` in ``input``, and prints JSON."""
    source = 'const input = JSON.parse((await import("node:fs")).readFileSync(0, "utf8"));' + script
    done = subprocess.run(
        ["node", "--expose-gc", "--input-type=module", "-e", source],
        input=json.dumps(arguments, default=str),
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)
