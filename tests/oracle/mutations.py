"""Mutants of any JSON record, and a comparison of assay's and jsonschema's verdicts on them."""

import json
import math
import random
import subprocess
from pathlib import Path

from jsonschema import Draft202012Validator

PROBE = Path(__file__).parents[2] / "build" / "release" / "schema_probe"

# Integers stay within 64 bits, past which assay reads them as doubles. No text ends in a newline,
# before which Python's `$` matches and ECMA-262's does not.
NUMBERS = [0, 1, -1, 2, 0.0, -0.0, 1.0, 0.5, -0.5, 5e-324, -5e-324, 1 + 2**-52, 1e308, -1e308]
NUMBERS += [2**31, 2**53 + 1, 2**63, 2**64 - 1, -(2**63)]
TEXTS = ["", " ", "1", "null", "é", "😀", "\0", "a\nb", "a/b~c", "../up", "/root"]
VALUES = [None, True, False, [], {}, [[]], [1, 1.0], [1, True], {"a": None}, *NUMBERS, *TEXTS]


def clone(value):
    return json.loads(json.dumps(value))


def reordered(value, rng):
    """An equal value, with its keys in another order."""
    if not isinstance(value, dict):
        return clone(value)
    return {key: reordered(value[key], rng) for key in rng.sample(list(value), len(value))}


def nudged(value, rng):
    """A value much like this one, which most schemas take as well."""
    match value:
        case bool():
            return not value
        case int() if abs(value) < 2**53:
            return rng.choice([value + 1, float(value)])
        case float():
            return rng.choice([value / 2, math.nextafter(value, 0)])
        case str():
            return value[1:] + value[:1]
        case list():
            return rng.sample(value, len(value))
    return reordered(value, rng)


def damaged_text(text, rng):
    return rng.choice([text.upper(), text[:-1], text[:-1] + "g", text + "0", " " + text])


def damaged_number(number, rng):
    near = [-float(number), number + 0.5, math.nextafter(number, -math.inf), str(number)]
    return rng.choice(near + NUMBERS)


def damaged_array(items, rng):
    if not items:
        return [clone(rng.choice(VALUES))]
    item = rng.choice(items)
    twin = float(item) if type(item) is int else reordered(item, rng)
    shorter = [other for other in items if other is not item]
    return rng.choice([[*items, twin], [*items, clone(rng.choice(VALUES))], shorter, []])


def damaged_object(members, rng):
    added = {**members, rng.choice(TEXTS): clone(rng.choice(VALUES))}
    if not members:
        return added
    key = rng.choice(list(members))
    rest = {other: value for other, value in members.items() if other != key}
    return rng.choice([added, rest, {**rest, damaged_text(key, rng): members[key]}])


def damaged(value, rng):
    if value is None or isinstance(value, bool) or rng.random() < 0.3:
        return rng.choice([[value], *[clone(rng.choice(VALUES)) for _ in range(4)]])
    by_type = {str: damaged_text, list: damaged_array, dict: damaged_object}
    return by_type.get(type(value), damaged_number)(value, rng)


def slots(container):
    """Every place below a container, as a parent and its key or index."""
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from slots(container[key])


def mutants(record, count, seed=0):
    """Copies of the record with one change or several, about half of them meant to be harmless."""
    rng = random.Random(seed)
    for _ in range(count):
        root = [clone(record)]
        change = rng.choice([nudged, damaged])
        for _ in range(rng.choice([1, 1, 2, 5])):
            parent, key = rng.choice(list(slots(root)))
            parent[key] = change(parent[key], rng)
        yield root[0]


def assay_flaws(schema_path, documents):
    """Each document's flawed pointers. With no path, under the built-in Ascend schema."""
    command = [PROBE, schema_path] if schema_path else [PROBE]
    lines = "".join(json.dumps(document) + "\n" for document in documents)
    output = subprocess.run(command, input=lines.encode(), check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in output.stdout.splitlines()]


def pointer(path):
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def blamed_pointers(error):
    """jsonschema blames the object or array, where assay blames the key or the item."""
    value, path = error.instance, list(error.absolute_path)
    match error.validator:
        case "required":
            steps = set(error.validator_value) - set(value)
        case "additionalProperties":
            steps = set(value) - set(error.schema.get("properties", {}))
        case "uniqueItems":
            steps = [
                index
                for index, item in enumerate(value)
                if Draft202012Validator({"enum": value[:index]}).is_valid(item)
            ]
        case _:
            return {pointer(path)}
    return {pointer([*path, step]) for step in steps}


def assert_same_places(found, errors, document):
    # Within a failed oneOf, assay names the nearest alternative's flaws and jsonschema none.
    unions = sorted(pointer(error.absolute_path) for error in errors if error.validator == "oneOf")

    def coarse(places):
        return {next((u for u in unions if p.startswith(u + "/")), p) for p in places}

    ours, theirs = coarse(found), coarse(p for error in errors for p in blamed_pointers(error))
    assert ours == theirs, f"assay: {ours}, jsonschema: {theirs}, in {json.dumps(document)}"


def assert_agrees(schema_path, record, count, *, built_in_too=False):
    """On a valid record and `count` mutants, assay finds flaws just where jsonschema does.

    `built_in_too` holds the built-in Ascend schema to the same verdicts.
    """
    schema = json.loads(Path(schema_path).read_text())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    validator.validate(record)

    documents = [record, *mutants(record, count)]
    expected = [list(validator.iter_errors(document)) for document in documents]
    for path in [schema_path, None] if built_in_too else [schema_path]:
        for case in zip(assay_flaws(path, documents), expected, documents, strict=True):
            assert_same_places(*case)

    valid = expected.count([]) / len(documents)
    assert 0.15 < valid < 0.85, f"{valid:.0%} of the mutants are valid, which tests too little"
