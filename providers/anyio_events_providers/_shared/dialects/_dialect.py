"""A dialect, as data."""

import attrs


@attrs.frozen(kw_only=True, cache_hash=True)
class Dialect:
    """What an API takes. The defaults are all of JSON Schema.

    Attributes:
        described: Keywords that it refuses or ignores. They move into the description.
        formats: The values of ``format`` that it takes, or None for all. Others move into the description.
        any_pattern: False if it refuses look-around, back-references and other extensions in a pattern.
        const: False if ``const`` must be spelt as an ``enum`` of one.
        lone_references: Whether ``$ref`` must be the only keyword of its schema.
        inline_references: Whether the model can't see ``$defs``. Recursive definitions stay, since they must.
        constrained: Whether decoding is constrained by the schema. Objects are then closed, and ``oneOf`` becomes
            ``anyOf``. A schema that leaves a value without a type, or is past a limit below, doesn't fit.
        all_required: Whether a constrained object must require all its properties.
        recursion: Whether a constrained schema may refer to itself.
        max_depth: How deeply objects may nest, without following references.
        max_properties: How many properties there may be in all.
        max_optional: How many of them may be optional.
        max_unions: How many of them may have several types.
        max_enum_values: How many values all the enums may have.
    """

    described: frozenset[str] = frozenset()
    formats: frozenset[str] | None = None
    any_pattern: bool = True
    const: bool = True
    lone_references: bool = False
    inline_references: bool = False
    constrained: bool = False
    all_required: bool = False
    recursion: bool = True
    max_depth: int | None = None
    max_properties: int | None = None
    max_optional: int | None = None
    max_unions: int | None = None
    max_enum_values: int | None = None


#: Claude's output schemas, through any host. Most Claudes also limit unions and optional properties.
CLAUDE_OUTPUT = Dialect(
    described=frozenset(
        {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
        | {"minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems", "contains"}
        | {"minProperties", "maxProperties", "propertyNames", "discriminator", "not", "if", "then", "else"}
    ),
    constrained=True,
    recursion=False,
)
