"""Imports point one way, between folders and between files, and no two types share a name."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

SRC = Path(__file__).parents[2] / "src"


def module_of(file):
    return file.relative_to(SRC).with_suffix("").parts[: -1 if file.stem in ("mod", "lib") else None]


FILES = [file for file in SRC.rglob("*.rs") if "tests" not in module_of(file) and file.name != "main.rs"]
CODE = {
    module_of(file): re.sub(r"//.*", "", file.read_text().partition("#[cfg(test)]\nmod tests {")[0]) for file in FILES
}


def paths(tree):
    """`a::{b, c::{self, d}}` as a::b, a::c and a::c::d."""
    while inner := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        tree = tree.replace(inner[0], ",".join(inner[1] + name.strip() for name in inner[2].split(",") if name.strip()))
    return [tuple(path.split(" as ")[0].strip().removesuffix("::self").split("::")) for path in tree.split(",")]


def absolute(module, path):
    if path[0] == "crate":
        return path[1:]
    ups = path.count("super")
    return (*module[: len(module) - ups], *path[ups:]) if ups or (*module, path[0]) in CODE else None


def uses(module, lead):
    trees = re.findall(rf"^{lead}use ([^;]*);", CODE[module], re.MULTILINE)
    return [found for tree in trees for path in paths(tree) if (found := absolute(module, path))]


def home(path):
    """The file that defines what a path names, through any re-exports."""
    module = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in CODE)
    exported = [it for it in uses(module, r"(?:pub\S* )?") if path[len(module) :][:1] == it[-1:] and it != path]
    return home(exported[0]) if exported else module


def imports(module):
    body = re.sub(r"^(pub\S* )?(use|mod) [^;]*;", "", CODE[module], flags=re.MULTILINE)
    inline = [absolute(module, tuple(path.split("::"))) for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", body)]
    return {home(path) for path in uses(module, " *") + inline if path} - {module}


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports(module) for module in CODE}
    assert ("model", "time") in graph["job", "reconcile"]
    TopologicalSorter(graph).prepare()


def test_a_folder_imports_only_those_that_lib_rs_lists_after_it():
    order = re.findall(r"^mod (\w+);", CODE[()], re.MULTILINE)
    pairs = {(module[0], other[0]) for module in CODE if module for other in imports(module) if other}
    assert [pair for pair in pairs if order.index(pair[0]) > order.index(pair[1])] == []


def test_one_word_names_one_type():
    homes = defaultdict(list)
    for module, code in CODE.items():
        for name in re.findall(r"^pub\S* (?:struct|enum|trait|type) (\w+)", code, re.MULTILINE):
            homes[name].append("/".join(module))
    # Each command has its own.
    assert {name: modules for name, modules in homes.items() if len(modules) > 1 and name != "Args"} == {}


def test_the_layers_of_detection_import_one_way():
    layers = ["correlate", "rules", "suppress", "recovery"]
    for module in CODE:
        if module[:1] == ("detect",) and module[1:2] and module[1] in layers:
            imported = {other[1] for other in imports(module) if other[:1] == ("detect",) and other[1:]}
            assert not imported & set(layers[: layers.index(module[1])]), module
    assert {other[0] for module in CODE if module[:1] == ("series",) for other in imports(module)} == {
        "series",
        "model",
    }


def test_only_detect_decides_a_verdict_and_its_numbers_are_in_one_file():
    decides = re.compile(
        r"(?:then_some\(|Some\(|= )(?:SuppressionReason|NearMiss)::\w+ \{ \w+[:,]|\{ Severity::Critical \}"
    )
    assert {module[0] for module, code in CODE.items() if decides.search(code)} - {"report"} == {"detect"}
    tunable = re.compile(r"const \w+: (?:f64|i64|usize|u64) =")
    assert [module for module in CODE if module[:1] == ("detect",) and tunable.search(CODE[module])] == [
        ("detect", "params")
    ]
