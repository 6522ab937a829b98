"""Tools whose annotations are deferred, quoted, or aliases made by ``type`` statements."""

import functools
import runpy
from typing import TYPE_CHECKING, Annotated, Literal

import pydantic
import pytest

from anyio_events.agent import ToolContext, tool

if TYPE_CHECKING:
    from sqlite3 import Connection

type Colour = Literal["red", "blue"]
type Count = Annotated[int, "How many"]
type Positive = Annotated[int, pydantic.Field(gt=0)]
type Table[Value, Key] = dict[Key, Value]
type Same[T] = T
type Rows[Cell = int, Row = list[Cell]] = list[Row]
type Tagged[*Rest, Last] = tuple[str, *Rest, Last]
type Context = ToolContext
type Tree = dict[str, Tree] | int


def query(database: Connection, sql: str) -> Connection: ...


def test_a_name_for_type_checkers_alone_may_be_anywhere_but_in_the_schema():
    def risky(sql: Connection) -> bool: ...

    bound = tool(functools.partial(query, database=None), needs_approval=risky)
    assert bound.parameters["properties"] == {"sql": {"type": "string"}}
    with pytest.raises(TypeError, match=r"parameter 'database' .*TYPE_CHECKING"):
        tool(query)


def test_an_alias_means_what_its_value_does():
    @tool
    def paint(context: Context, colour: Colour, count: Count, sizes: Table[Same[int], str]): ...

    assert paint.parameters["properties"] == {
        "colour": {"enum": ["blue", "red"]},
        "count": {"type": "integer", "description": "How many"},
        "sizes": {"type": "object", "additionalProperties": {"type": "integer"}},
    }


@pytest.mark.parametrize(
    ("hint", "good", "bad"),
    [(Positive, 1, 0), (Positive | None, None, 0), (list[Positive], [1], [0]), (Table[Positive, str], {}, {"a": 0})],
)
def test_the_constraints_in_an_alias_are_checked(hint, good, bad):
    @tool
    def take(value: hint): ...

    assert take.validate({"value": good}) == {"value": good}
    with pytest.raises(ValueError, match="greater than 0"):
        take.validate({"value": bad})


@pytest.mark.parametrize(
    ("alias", "value"),
    [
        (Rows, list[list[int]]),
        (Rows[str], list[list[str]]),
        (Rows[str, bool], list[bool]),
        (Tagged[int], tuple[str, int]),
        (Tagged[int, Colour, bool], tuple[str, int, Literal["red", "blue"], bool]),
        (Table, dict),
    ],
)
def test_an_alias_takes_defaults_and_any_number_of_arguments(alias, value):
    def by_alias(it: alias): ...
    def by_value(it: value): ...

    assert tool(by_alias).parameters == tool(by_value).parameters


def test_an_alias_that_refers_to_itself_is_refused_clearly():
    def climb(tree: Tree): ...

    with pytest.raises(TypeError, match="can't refer to itself"):
        tool(climb)


def test_a_module_whose_annotations_are_all_strings(tmp_path):
    source = """from __future__ import annotations
from anyio_events.agent import ToolContext, tool
type Sizes = list[int]
@tool
def take(context: ToolContext, sizes: Sizes) -> Missing: ...
"""
    (tmp_path / "tools.py").write_text(source)
    take = runpy.run_path(tmp_path / "tools.py")["take"]
    assert take.parameters["properties"] == {"sizes": {"type": "array", "items": {"type": "integer"}}}
