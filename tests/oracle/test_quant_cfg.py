"""How assay reads --quant_cfg, against PyYAML's safe loader, which LightLLM uses."""

import random
import re
import subprocess

import pytest
import yaml

METHODS = {"none", "w8a8", "q4"}
BLOCK = """\
quant_type: w8a8  # The rest.
mix_bits:
  - &first
    name: "down_proj"
    quant_type: none
    layer_nums: [1, 2, 13]
  - <<: *first
    name: 'o_proj'
    layer_nums:
      - 4
      - 15
  - {name: up_proj, quant_type: q4}
"""
SPLINTERS = [*"[]{},:-?\"'\t\n\r#&*!|>%\\ 0_", "", "", "- ", ": ", "  ", "\n  ", "---\n", "...\n"]


@pytest.fixture
def assay_recipe(build_dir):
    """(name, layers, method) for the fallback and each entry, or the refusal."""

    def read(text):
        command = [build_dir / "assay", "check", "--quant_cfg", "/dev/stdin"]
        result = subprocess.run(command, input=text.encode(), capture_output=True)
        assert result.returncode in (0, 2), text
        if result.returncode == 2:
            return result.stderr.decode()
        lines = result.stdout.decode().splitlines()
        rows = [line.split() for line in lines if line.startswith("language")]
        return [(" ".join(row[1:-3]), layer_set(row[-3]), row[-2]) for row in rows]

    return read


def layer_set(ranges):
    if ranges == "all":
        return None
    runs = [[int(end) for end in run.split("-")] for run in re.findall(r"[\d-]+", ranges)]
    return {layer for run in runs for layer in range(run[0], run[-1] + 1)}


def pyyaml_recipe(text):
    """The same, or None if the text is no YAML or does not have the documented structure."""
    match yaml.safe_load(text):
        case {"quant_type": str(method), **rest} if method in METHODS and {*rest} <= {"mix_bits"}:
            entries = rest.get("mix_bits", [])
            rows = [pyyaml_entry(entry) for entry in entries] if type(entries) is list else [None]
            return None if None in rows else [("any", None, method), *rows]
    return None


def pyyaml_entry(entry):
    match entry:
        case {"name": str(name), "quant_type": str(method), **rest} if name and method in METHODS:
            layers = rest.pop("layer_nums", ())
            if rest or type(layers) not in (list, tuple):
                return None
            if all(type(layer) is int and layer >= 0 for layer in layers):
                shown = " ".join(name.encode("unicode_escape").decode().replace('"', '\\"').split())
                return shown, set(layers) if type(layers) is list else None, method
    return None


SCALARS = (
    "0 010 08 0x1F 0X1 0b11 0o7 1_0 _1 +1 -1 -0 1:30 1:60 1.0 1. .5 1e3 1.0e+3 1.0e3 .inf .NaN"
)
SCALARS += " '1' \"1\" true True tRUE yes No on y ~ null Null nULL none 2024-11-05 1-3"


@pytest.mark.parametrize("scalar", SCALARS.split())
def test_scalars(assay_recipe, scalar):
    for field in (f"name: {scalar}", f"name: a\n  layer_nums:\n  - {scalar}"):
        text = f"quant_type: none\nmix_bits:\n- quant_type: q4\n  {field}\n"
        found = assay_recipe(text)
        assert (found if type(found) is list else None) == pyyaml_recipe(text), found


def test_a_damaged_file_never_means_something_else(assay_recipe):
    generator = random.Random(1)
    agreed = 0
    for _ in range(1500):
        at = generator.randrange(len(BLOCK))
        text = BLOCK[:at] + generator.choice(SPLINTERS) + BLOCK[at + generator.randrange(3) :]
        found = assay_recipe(text)
        try:
            expected = pyyaml_recipe(text)
        except yaml.YAMLError:
            continue  # yaml-cpp takes some of these, such as a tab after a colon.
        if type(found) is list:
            assert found == expected, text
            agreed += 1
        else:
            # The bare tag "!" makes a text of a number, but PyYAML ignores it.
            assert expected is None or "repeats the key" in found or "! " in text, text
    assert agreed > 100
