"""An edit to the source makes stale exactly the assets that can execute the edited code."""

import shutil
from contextlib import nullcontext
from dataclasses import replace

import dagster as dg
import pytest

from lymph_assets.cache.code_version import CodeIndex
from lymph_assets.cache.manifest import read_manifest, write_manifest
from lymph_assets.cache.materialize import InputsChangedError, materialize_asset
from lymph_assets.cache.plan import Planner
from lymph_assets.cache.source_files import PACKAGE_ROOT, get_signatures_at_load
from lymph_assets.cache.state import DirectoryState
from lymph_assets.defs.build import build_asset_graph
from lymph_assets.defs.decorator import find_computation
from lymph_assets.errors import InputError
from lymph_assets.partition import Partition
from lymph_assets_tests.support import add_sample, get_table_versions, replace_in_file, write_file

ASSETS = '''
from example import shared

@asset
def first(inputs):
    """The description."""
    from .lazy import compute
    return compute()

@asset
def second(inputs):
    return 2
'''


@pytest.mark.parametrize(
    ("file_name", "old", "new", "changed"),
    [
        ("assets.py", "The description.", "Another.", set()),
        ("assets.py", "return 2", "# A comment.\n    return (2)", set()),
        ("assets.py", "return 2", "return 3", {"second"}),
        ("shared.py", "1", "2", {"first", "second"}),
        ("lazy.py", "+ 1", "- 1", {"first"}),
        ("weights.csv", "1", "2", {"first"}),
        ("unused.py", "1", "2", set()),
    ],
)
def test_a_version_covers_the_function_its_imports_and_their_data_files(tmp_path, file_name, old, new, changed):
    files = {
        "__init__.py": "",
        "assets.py": ASSETS,
        "shared.py": "VALUE = 1",
        "lazy.py": "def compute():\n    return read('weights.csv') + 1",
        "weights.csv": "1",
        "unused.py": "VALUE = 1",
    }
    for name, content in files.items():
        write_file(tmp_path / name, content)

    def compute_versions():
        index = CodeIndex({"example": [tmp_path]}, {})
        functions = ["first", "second"]
        return {name: index.compute_version("example.assets", name, functions, ()).digest for name in functions}

    before = compute_versions()
    write_file(tmp_path / file_name, files[file_name].replace(old, new) + "\n")
    assert {name for name, digest in compute_versions().items() if digest != before[name]} == changed


def test_a_module_in_any_portion_of_a_namespace_package_is_covered(tmp_path):
    path = write_file(tmp_path / "second/assets.py", "VALUE = 1")
    index = CodeIndex({"example": [tmp_path / "first", tmp_path / "second"]}, {})
    assert index.compute_version("example.assets", "first", [], ()).paths == (path,)
    with pytest.raises(InputError, match=r"source file of example\.missing was not found"):
        index.compute_version("example.missing", "first", [], ())


@pytest.fixture
def source_copy(tmp_path):
    return shutil.copytree(PACKAGE_ROOT, tmp_path / "lymph_assets", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def graph(source_copy):
    """The asset graph, as if this process had loaded `source_copy`."""
    get_signatures_at_load([source_copy])
    return replace(build_asset_graph(), package_roots={"lymph_assets": (source_copy,)}).with_code_versions_from_disk()


def append_line(path, line):
    with path.open("a") as handle:
        handle.write(f"\n{line}\n")


def list_changed_assets(graph):
    edited = graph.with_code_versions_from_disk()
    return {name for name, node in graph.nodes.items() if edited.nodes[name].code_version != node.code_version}


@pytest.mark.slow
def test_edits_to_the_package_reach_only_the_assets_that_import_them(graph, source_copy):
    for path in source_copy.glob("methods/spatial/*.py"):
        append_line(path, "# A comment.")
    append_line(source_copy / "cli/main.py", "EDITED = True")
    assert list_changed_assets(graph) == set()

    append_line(source_copy / "reports/templates/page.css", "p { color: red }")
    assert list_changed_assets(graph) == {"cohort_report", "study_report"}

    append_line(source_copy / "methods/spatial/delaunay.py", "EDITED = True")
    changed = list_changed_assets(graph)
    assert "imaging_cells" in changed
    assert not changed & {"normalized_expression", "samples", "cell_fractions", "cell_states", "ecotypes", "outcomes"}

    write_file(source_copy / "methods/subtypes/new_classifier.py", "ADDED = True")
    changed = list_changed_assets(graph)
    assert "subtype_calls" in changed
    assert "outcomes" not in changed


def test_new_code_makes_its_assets_stale(finished, graph, source_copy):
    append_line(source_copy / "methods/survival/cut_point.py", "EDITED = True")
    planner = Planner(DirectoryState(finished, graph.with_code_versions_from_disk()))
    plan = planner.plan_partition(Partition.for_cohort("one"))
    assert plan.due_assets == ["survival_associations", "cohort_report"]
    assert "the code changed" in plan.reasons


def test_nothing_is_published_if_the_source_changes_during_a_run(finished, graph, source_copy):
    versions = get_table_versions(finished)
    add_sample(finished, "late")
    body = find_computation(dg.AssetKey("normalized_expression")).body

    def compute_during_upgrade(inputs):
        replace_in_file(source_copy / "methods/expression/quality.py", "import ", "import os, ")
        return body(inputs)

    partition = Partition.for_cohort("one")
    with pytest.raises(InputsChangedError, match=r"source code changed .*quality\.py"):
        materialize_asset(finished, graph, partition, "normalized_expression", compute_during_upgrade, nullcontext)
    assert get_table_versions(finished) == versions


@pytest.mark.slow
def test_the_manifest_equals_the_graph_until_the_source_changes(data_directory, graph, source_copy):
    assert read_manifest(data_directory) is None
    write_manifest(data_directory, graph)
    assert read_manifest(data_directory) == graph
    write_file(source_copy / "methods/subtypes/new_classifier.py", "ADDED = True")
    assert read_manifest(data_directory) is None
