"""Any schema reaches each wire in that wire's dialect."""

import copy
import json
import re

import jsonschema
import pytest
from hypothesis import given, settings

from anyio_events import Context, ReplyError, Tool
from anyio_events.provider import Request, encode_json, get_wire
from anyio_events_providers._shared.dialects import Dialect, fit_output, fit_tool

from .schemas import schemas
from .support import APIS, plain_model

STRICT = Dialect(constrained=True, all_required=True)
INLINED = Dialect(inline_references=True)
STRING = {"type": "string"}


def record(required=True, **properties):
    return {"type": "object", "properties": properties, "required": list(properties) if required else []}


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        for name, value in schema.items():
            if name in ("properties", "patternProperties", "$defs", "definitions"):
                value = list(value.values())
            elif name not in ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"):
                continue
            for child in value if isinstance(value, list) else [value]:
                yield from nodes(child)


def check_any_dialect(schema):
    jsonschema.Draft202012Validator(jsonschema.Draft202012Validator.META_SCHEMA).validate(schema)
    assert "$ref" not in schema
    for node in nodes(schema):
        assert not node.keys() & {"$schema", "definitions", "nullable"}
        assert "type" in node or not node.keys() & {"enum", "const"}
        assert "array" not in node.get("type", ()) or isinstance(node["items"], dict)
        assert node.get("$ref", "#") in ["#", *(f"#/$defs/{name}" for name in schema.get("$defs", ()))]


def check_openai(schema):
    for node in nodes(schema):
        for pattern in [node.get("pattern", ""), *node.get("patternProperties", ())]:
            assert not re.search(r"\(\?[=!<]|\\p", pattern)


def check_gemini(schema):
    for node in nodes(schema):
        assert not node.keys() & {"const", "exclusiveMinimum", "discriminator"}
        assert "$ref" not in node or len(node) == 1


def check_constrained(schema):
    for node in nodes(schema):
        assert node.keys() & {"type", "anyOf", "$ref"}
        assert not node.keys() & {"oneOf", "allOf", "prefixItems", "patternProperties", "uniqueItems"}
        assert "object" not in node.get("type", ()) or node["additionalProperties"] is False


def check_openai_output(asked):
    check_openai(asked["schema"])
    assert asked["schema"]["type"] == "object" and "anyOf" not in asked["schema"]
    if asked["strict"]:
        check_constrained(asked["schema"])
        for node in nodes(asked["schema"]):
            assert node.get("required", []) == list(node.get("properties", ()))
            assert "default" not in node and node.get("format") not in ("uri", "binary")
            assert "$ref" not in node or len(node) == 1
    return asked["schema"]


def chat(body):
    tool = body["tools"][0]["function"]["parameters"]
    check_openai(tool)
    return tool, "response_format" in body and check_openai_output(body["response_format"]["json_schema"])


def responses(body):
    check_openai(tool := body["tools"][0]["parameters"])
    return tool, "text" in body and check_openai_output(body["text"]["format"])


def gemini(body):
    both = (
        body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
        body["generationConfig"]["responseJsonSchema"],
    )
    for schema in both:
        check_gemini(schema)
    return both


def check_claude_output(schema):
    check_constrained(schema)
    fields = [
        (name in node.get("required", ()), each)
        for node in nodes(schema)
        for name, each in node.get("properties", {}).items()
    ]
    assert sum(not required for required, _ in fields) <= 24
    assert sum("anyOf" in each or isinstance(each.get("type"), list) for _, each in fields) <= 16
    for node in nodes(schema):
        assert not node.keys() & {"minimum", "exclusiveMinimum", "minLength", "maxItems"} and node.get("$ref") != "#"
    return schema


def anthropic(body):
    return body["tools"][0]["input_schema"], "output_config" in body and check_claude_output(
        body["output_config"]["format"]["schema"]
    )


def bedrock(body):
    output = "outputConfig" in body and body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
    return body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"], output and check_claude_output(
        json.loads(output)
    )


WIRES = dict(zip(APIS, [anthropic, chat, responses, gemini, bedrock], strict=True))


@settings(max_examples=80)
@given(schemas)
def test_any_schema_reaches_each_wire_in_its_dialect(schema):
    before = copy.deepcopy(schema)
    context = Context("Hi", tools=[Tool("t", "", schema)])
    for api, check in WIRES.items():
        request = Request(plain_model(api, quirks={"any_schema_root": False}), context, output_schema=schema)
        sent = encode_json(get_wire(api).build(request).body)
        tool, output = check(json.loads(sent))
        check_any_dialect(tool)
        assert tool["type"] == "object" and "properties" in tool
        assert not tool.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
        if output is False:
            assert b"It must follow this JSON Schema" in sent
        else:
            check_any_dialect(output)
    inlined = fit_tool(schema, INLINED)
    check_any_dialect(inlined)
    assert all("$ref" in json.dumps(part) for part in inlined.get("$defs", {}).values()), "only recursive ones stay"
    assert schema == before


def test_a_plain_schema_is_unchanged():
    schema = record(
        a={"type": "string", "pattern": r"^\(?(?:a|b)\\1$", "default": None}, b={"type": "array", "items": STRING}
    )
    assert fit_tool(schema, Dialect(any_pattern=False, inline_references=True)) == schema


@pytest.mark.parametrize(
    ("field", "fitted"),
    [
        ({"enum": ["a"]}, {"enum": ["a"], "type": "string"}),
        ({"const": True}, {"const": True, "type": "boolean"}),
        ({"enum": [1, None]}, {"anyOf": [{"enum": [1], "type": "integer"}, {"enum": [None], "type": "null"}]}),
        ({"properties": [], "required": None}, {"type": "object", "properties": {}}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        (
            {"type": "array", "items": [STRING], "additionalItems": False},
            {"type": "array", "prefixItems": [STRING], "items": STRING, "maxItems": 1},
        ),
        ({"type": "string", "nullable": True, "required": True}, {"type": ["string", "null"]}),
        ({"minimum": 1, "exclusiveMinimum": True}, {"exclusiveMinimum": 1}),
        ({"allOf": [STRING], "description": "d"}, {**STRING, "description": "d"}),
        ({"pattern": "(?!a)", "description": "d"}, {"description": 'd {"pattern":"(?!a)"}'}),
        ({"pattern": r"[\w-.]"}, {"description": r'{"pattern":"[\\w-.]"}'}),
        ({"pattern": r"a\Z"}, {"description": r'{"pattern":"a\\Z"}'}),
        ({"pattern": "a++"}, {"description": '{"pattern":"a++"}'}),
        ({"pattern": r"[*+]\++"}, {"pattern": r"[*+]\++"}),
        ({"properties": {"a": True, "b": False, "c": None}}, {"type": "object", "properties": {"a": {}, "c": {}}}),
        ({"anyOf": [False, STRING]}, {"anyOf": [STRING]}),
        (
            {"dependencies": {"a": ["b"], "b": {"required": ["c"]}}},
            {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"b": {"required": ["c"]}}},
        ),
        ({"$ref": "#/$defs/Lost"}, {"description": '{"$ref":"#/$defs/Lost"}'}),
    ],
)
def test_one_field(field, fitted):
    assert fit_tool(record(a=field), Dialect(any_pattern=False))["properties"]["a"] == fitted


def test_a_union_at_the_root_keeps_every_variants_properties_and_requires_what_all_do():
    cat = record(kind={"const": "cat"}, lives={"type": "integer"})
    schema = {"oneOf": [{"$ref": "#/$defs/Cat"}, record(kind={"const": "dog"}, bark=STRING)], "$defs": {"Cat": cat}}
    fitted = fit_tool(schema, Dialect())
    assert (list(fitted["properties"]), fitted["required"]) == (["kind", "lives", "bark"], ["kind"])
    assert '"oneOf"' in fitted["description"]
    for value in ({"kind": "cat", "lives": 9}, {"kind": "dog", "bark": "woof"}):
        jsonschema.validate(value, fitted)


def test_references_are_inlined_unless_they_are_recursive():
    tree = record(name={"$ref": "#/$defs/Name"}, children={"type": "array", "items": {"$ref": "#/$defs/Tree"}})
    schema = record(a={"$ref": "#/$defs/Name", "description": "d"}, b={"$ref": "#/$defs/Tree"})
    fitted = fit_tool({**schema, "$defs": {"Name": STRING, "Tree": tree}}, INLINED)
    assert fitted["properties"] == {"a": {**STRING, "description": "d"}, "b": {"$ref": "#/$defs/Tree"}}
    assert fitted["$defs"] == {"Tree": {**tree, "properties": {**tree["properties"], "name": STRING}}}


def test_references_that_would_grow_exponentially_are_kept():
    parts = {f"d{n}": record(a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"}) for n in range(40)}
    schema = {**record(a={"$ref": "#/$defs/d0"}), "$defs": {**parts, "d40": STRING}}
    assert fit_tool(schema, INLINED) == schema


def test_a_large_definition_is_not_copied_many_times():
    fields = {f"p{n}": {"$ref": "#/$defs/Code"} for n in range(200)}
    schema = {**record(**fields), "$defs": {"Code": {"type": "integer", "enum": list(range(5000))}}}
    assert fit_tool(schema, INLINED) == schema


@pytest.mark.parametrize("reference", ["#name", "name.json", "https://a.example/tool#/$defs/Name", "#/$defs/Name"])
def test_a_definition_is_found_by_any_of_its_names_and_from_any_keyword(reference):
    parts = {"$id": "https://a.example/tool", "$defs": {"Name": {"$anchor": "name", "$id": "name.json", **STRING}}}
    union = {"oneOf": [{"$ref": reference}], "discriminator": {"mapping": {"a": reference}}}
    schema = {**record(a={"contentSchema": {"$ref": reference}}, b=union), **parts}
    assert fit_tool(schema, INLINED) == record(a={"contentSchema": STRING}, b={"oneOf": [STRING]})


def test_unions_of_unions_at_the_root_are_merged_at_any_depth():
    parts = {f"u{n}": {"anyOf": [{"$ref": f"#/$defs/u{n + 1}"}] * 20} for n in range(30)}
    fitted = fit_tool({"$ref": "#/$defs/u0", "$defs": {**parts, "u30": record(a=STRING)}}, Dialect())
    assert (fitted["properties"], fitted["required"]) == ({"a": STRING}, ["a"])


def test_a_schema_that_is_nested_too_deeply_is_refused():
    schema = STRING
    for _ in range(2000):
        schema = record(a=schema)
    with pytest.raises(ReplyError, match="nested too deeply"):
        fit_tool(schema, Dialect())


@pytest.mark.parametrize(
    ("limit", "schema"),
    [
        ("max_depth", record(a=record(b=record(c=STRING)))),
        ("max_properties", record(a=STRING, b=record(c=STRING))),
        ("max_optional", record(False, a=STRING, b=record(False, c=STRING))),
        ("max_unions", record(**{name: {"type": ["string", "null"]} for name in "abc"})),
        ("max_enum_values", record(a={"enum": [1, 2]}, b={"enum": [3]})),
    ],
)
def test_a_schema_fits_up_to_a_limit(limit, schema):
    assert fit_output(schema, Dialect(constrained=True, **{limit: 3}))
    assert fit_output(schema, Dialect(constrained=True, **{limit: 2})) is None


def test_recursion_fits_only_where_it_is_allowed_and_can_end():
    ending = record(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]})
    assert fit_output(ending, STRICT)
    assert fit_output(ending, Dialect(constrained=True, recursion=False)) is None
    assert fit_output(record(False, next={"$ref": "#"}), STRICT) is None
