"""Skills and prompt templates: Markdown files with YAML front matter."""

import html
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
from anyio import to_thread

type Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PLACEHOLDER = re.compile(r"\$(?:(\d{1,9})(?!\d|[.,]\d)|\{@:(\d{1,9})(?::(\d{1,9}))?\}|ARGUMENTS|@)")


@attrs.frozen
class Skill:
    """Instructions for one kind of task, which the model reads when it needs them.

    Attributes:
        name: What it is called.
        description: When to use it.
        content: The instructions.
        path: Its ``SKILL.md``.
        offered: Whether the system prompt lists it. If not, it is used only through :meth:`render`.
    """

    name: str
    description: str
    content: str = attrs.field(repr=False)
    path: Path | None = None
    offered: bool = True

    def render(self, request: str = "") -> str:
        """A prompt that has the model follow this skill now, for ``request``."""
        where = f' location="{html.escape(str(self.path))}"' if self.path else ""
        # Only what could end the block is escaped: instructions are full of code that must arrive as written.
        content = re.sub(r"(?i)<(?=/\s*skill\b)", "&lt;", self.content)
        return f'<skill name="{html.escape(self.name)}"{where}>\n{content}\n</skill>\n\n{request}'.rstrip()


@attrs.frozen
class PromptTemplate:
    """A prompt with places for arguments.

    Attributes:
        name: Its file's name, without ``.md``.
        content: The text.
        description: What it is for.
    """

    name: str
    content: str
    description: str = ""

    def render(self, *arguments: str) -> str:
        """Fill in ``$1``, ``$2``; ``$@`` or ``$ARGUMENTS`` (all); ``${@:2}`` (second on); ``${@:2:3}`` (three).

        A placeholder with no argument is left empty. But a number that doesn't follow on from those in use, as in
        "$1 under $100", is taken for a price, and stays. So do placeholders inside an argument.
        """
        used = {int(match[1]) for match in _PLACEHOLDER.finditer(self.content) if match[1]}
        optional = set(itertools.takewhile(used.__contains__, itertools.count(len(arguments) + 1)))

        def fill(match: re.Match[str]) -> str:
            if match[1] and 0 < int(match[1]) <= len(arguments):
                return arguments[int(match[1]) - 1]
            if match[1]:
                return "" if int(match[1]) in optional else match[0]
            rest = arguments[max(int(match[2] or 1) - 1, 0) :]
            return " ".join(rest[: int(match[3])] if match[3] else rest)

        return _PLACEHOLDER.sub(fill, self.content)


@attrs.frozen
class Resources:
    """The skills and prompt templates of a harness.

    For example, ``AgentHarness(model, resources=await Resources.load(skills="skills", templates="prompts"))``.

    Attributes:
        skills: They are offered in the system prompt.
        templates: They are for the application to offer.
        problems: For each file that :meth:`load` left out, its path and why.
    """

    skills: tuple[Skill, ...] = attrs.field(default=(), converter=tuple[Skill, ...])
    templates: tuple[PromptTemplate, ...] = attrs.field(default=(), converter=tuple[PromptTemplate, ...])
    problems: tuple[str, ...] = ()

    @classmethod
    async def load(cls, *, skills: Folders = (), templates: Folders = ()) -> Resources:
        """Read folders, in a thread. A bad file is left out, and noted in :attr:`problems`.

        Args:
            skills: Searched at any depth for folders with a ``SKILL.md``. Of two with one name, the first is kept.
            templates: Each ``.md`` file directly in them is a template.

        Raises:
            OSError: A folder that you named can't be read.
        """

        def load() -> Resources:
            problems: list[str] = []
            found_skills = _load(skills, lambda folder: _skill_files(folder, problems), _skill, problems)
            return cls(found_skills, _load(templates, _template_files, _template, problems), tuple(problems))

        return await to_thread.run_sync(load)

    def skill(self, name: str) -> Skill:
        """Raises ``KeyError`` if there is none of that name."""
        return _find(name, self.skills)

    def template(self, name: str) -> PromptTemplate:
        """Raises ``KeyError`` if there is none of that name."""
        return _find(name, self.templates)


def offer_skills(skills: Iterable[Skill]) -> str:
    """The part of a system prompt that lists ``skills``. One with no file to read is given whole."""
    listed = []
    for skill in skills:
        if skill.offered:
            body = ("location", str(skill.path)) if skill.path else ("instructions", skill.content)
            fields = ("name", skill.name), ("description", skill.description), body
            listed.append("".join(f"<{tag}>{html.escape(text, quote=False)}</{tag}>" for tag, text in fields))
    if not listed:
        return ""
    return (
        "When a task fits one of these skills, read the file at its location and follow it. "
        "Paths in a skill start from that file's folder.\n<available_skills>\n"
        + "".join(f"<skill>{each}</skill>\n" for each in listed)
        + "</available_skills>"
    )


def _find[T: (Skill, PromptTemplate)](name: str, among: tuple[T, ...]) -> T:
    for each in among:
        if each.name == name:
            return each
    raise KeyError(f"{name!r} is not one of {[each.name for each in among]}")


def _load[T: (Skill, PromptTemplate)](
    folders: Folders, files: Callable[[Path], Iterable[Path]], read: Callable[[Path], T], problems: list[str]
) -> tuple[T, ...]:
    found: dict[str, T] = {}
    for folder in [folders] if isinstance(folders, str | os.PathLike) else folders:
        for path in files(Path(folder).absolute()):
            try:
                item = read(path)
                if found.setdefault(item.name, item) != item:
                    raise ValueError(f"the name {item.name!r} is already taken")
            except (OSError, ValueError) as error:
                problems.append(f"{path}: {error}")
    return tuple(found.values())


def _skill_files(root: Path, problems: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        if Path(error.filename) == root:
            raise error
        problems.append(f"{error.filename}: {error.strerror}")

    seen = set()
    for folder, inner, names in os.walk(root, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        if real not in seen and "SKILL.md" in names:
            yield Path(folder, "SKILL.md")
        done = real in seen or "SKILL.md" in names
        inner[:] = [] if done else sorted(name for name in inner if name[0] != "." and name != "node_modules")
        seen.add(real)


def _template_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".md" and path.name[0] != ".")


def _skill(path: Path) -> Skill:
    fields, body = _read(path)
    description = _text(fields, "description")
    if not description:
        raise ValueError("its front matter needs a description")
    offered = fields.get("disable-model-invocation") is not True
    return Skill(_text(fields, "name") or path.parent.name, description, body, path, offered)


def _template(path: Path) -> PromptTemplate:
    fields, body = _read(path)
    return PromptTemplate(path.stem, body, _text(fields, "description") or body.partition("\n")[0])


def _text(fields: dict[Any, Any], name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str | None):
        raise ValueError(f"its {name} must be text; put it in quotes")
    return (value or "").strip()


def _read(path: Path) -> tuple[dict[Any, Any], str]:
    import yaml

    text = path.read_text("utf-8-sig")
    front = _FRONT_MATTER.match(text)
    if front is None:
        return {}, text.strip()
    try:
        fields = yaml.safe_load(front[1]) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise ValueError("its front matter must be lines of 'name: value'")
    return fields, text[front.end() :].strip()
