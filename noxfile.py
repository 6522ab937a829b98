"""The project's checks. ``nox`` runs the quick ones; ``nox -l`` lists all."""

import os
import shutil
import tomllib
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests", "docs", "package"]
nox.options.reuse_venv = "yes"

PROJECT = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHONS = [name.rpartition(" ")[2] for name in PROJECT["classifiers"] if "Python :: 3." in name]


def pytest(session, *arguments, env=None):
    session.run("pytest", *arguments, *session.posargs, env=env)


@nox.session
def tests(session):
    """The quick suite, on trio and asyncio."""
    session.install("-e", ".[dev,dev-sdks]")
    pytest(session, "-n", "auto")


@nox.session
def lint(session):
    """Ruff, and the rules for imports."""
    session.install("ruff", "import-linter", "-e", ".")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")
    session.run("python", "tests/import_rules.py")


@nox.session
def types(session):
    """mypy on the source; mypy and pyright on the manual's code, against the installed wheel."""
    session.install(".[dev]", "mypy", "pyright[nodejs]", "types-jsonschema", "types-PyYAML")
    session.install("--force-reinstall", "--no-deps", ".")
    session.run("mypy")
    outside = Path(session.create_tmp()).resolve() / "outside"
    shutil.rmtree(outside, ignore_errors=True)
    shutil.copytree("docs/examples", outside)
    shutil.copytree("tests/typing", outside, dirs_exist_ok=True)
    session.run("python", "tests/manual.py", str(outside))
    session.chdir(outside)
    # Without settings of their own, the checkers would find the checkout above, and its source.
    Path("mypy.ini").write_text("[mypy]\nstrict = True\n")
    Path("pyrightconfig.json").write_text("{}")
    session.run("mypy", ".")
    session.run("pyright", ".")
    for package in ("anyio_events", "anyio_events_providers"):
        session.run("pyright", "--verifytypes", package, "--ignoreexternal")


@nox.session
def docs(session):
    """Build the manual into docs/_build, with warnings as errors."""
    session.install("sphinx", "myst-parser", "furo", "-e", ".[mcp,otel,serve,testing]")
    session.run("sphinx-build", "-W", "--keep-going", "-E", "-q", "docs", "docs/_build")


@nox.session(reuse_venv=False)
def package(session):
    """Install from a wheel and from a git URL, and run the demo outside the checkout."""
    checkout = Path.cwd()
    shutil.rmtree(session.create_tmp())
    session.chdir(session.create_tmp())
    session.run("pip", "wheel", "-q", "--no-deps", str(checkout))
    sources = [str(next(Path().glob("*.whl")))]
    if (checkout / ".git").exists():
        sources.append(f"git+{checkout.as_uri()}")
    for source in sources:
        session.install(source)
        session.run("anyio-events", "demo")
        session.run("anyio-events", "models", "anthropic/claude-sonnet")
        session.run("pip", "uninstall", "-q", "-y", "anyio-events")


@nox.session
def live(session):
    """Tests against the llama.cpp server at ANYIO_EVENTS_LIVE_URL, such as http://127.0.0.1:8080."""
    if not os.environ.get("ANYIO_EVENTS_LIVE_URL"):
        session.error("set ANYIO_EVENTS_LIVE_URL to the address of a llama.cpp server")
    session.install("-e", ".[dev]")
    pytest(session, "-m", "live", "--timeout=600")  # A model on a CPU is slow.


@nox.session
def slow(session):
    """The soak, the kill -9 runs and the chaos run."""
    session.install("-e", ".[dev]")
    pytest(session, "-m", "slow", "-s")


@nox.session(python=PYTHONS)
def pythons(session):
    """The quick suite on each supported Python."""
    tests(session)


@nox.session
def uvloop(session):
    """The quick suite, with uvloop as asyncio's loop."""
    session.install("-e", ".[dev]", "uvloop")
    pytest(session, "-n", "auto", env={"ANYIO_EVENTS_UVLOOP": "1"})


@nox.session
def lowest(session):
    """The quick suite, on the lowest versions that we declare."""
    extras = [each for name, extra in PROJECT["optional-dependencies"].items() if "dev" not in name for each in extra]
    session.install("-e", ".[dev]", *(each.replace(">=", "==") for each in PROJECT["dependencies"] + extras))
    pytest(session, "-n", "auto")


@nox.session
def fuzz(session):
    """Run atheris on all that parses bytes from outside. Takes the seconds for each. Needs Python 3.14."""
    session.install("-e", ".", "atheris")
    session.run("python", "-m", "tests.fuzz", *session.posargs)


@nox.session
def bench(session):
    """Client CPU beside the peers'. Takes the names of workloads."""
    session.install("-e", ".[trio,serve,otel]", "-r", "tests/benchmarks/requirements.txt")
    session.run("python", "-m", "tests.benchmarks", *session.posargs)


@nox.session
def catalogue(session):
    """Generate the model catalogue again, and list where a second published source disagrees."""
    session.install("--no-deps", "litellm")  # Only its table of models is read.
    session.run("python", "providers/update_catalogue.py", *session.posargs)
