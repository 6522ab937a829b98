"""A real proxy on loopback, for the tests, the soak and the benchmarks."""

import contextlib
import socket
import subprocess
import tempfile
import time
from pathlib import Path


@contextlib.contextmanager
def running_tinyproxy():
    """Yield its URL, with the credentials that it demands."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        settings = Path(directory, "tinyproxy.conf")
        settings.write_text(f"Port {port}\nListen 127.0.0.1\nMaxClients 500\nLogLevel Critical\nBasicAuth me secret\n")
        with subprocess.Popen(["tinyproxy", "-d", "-c", settings], stdout=subprocess.DEVNULL) as process:
            try:
                while not _is_listening(port):
                    assert process.poll() is None, "tinyproxy did not start"
                    time.sleep(0.01)
                yield f"http://me:secret@127.0.0.1:{port}"
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0
