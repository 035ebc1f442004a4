"""Validation of the top level of a cohort's directory."""

import pytest

from lymph_assets.analyses.expression.directory_layout import validate_directory_layout
from lymph_assets.errors import InputError
from lymph_assets.tables.expression import DIRECTORY_LAYOUT
from lymph_assets_tests.support import open_inputs, write_file

MATRIX = "gene\ta\tb\nMYC\t1\t2\n"
VALID_FILES = {"expression/counts.tsv": MATRIX}
VALID_ROLES = {"expression/": "input directory"}


def get_roles(data_directory, files):
    """Write `files`, a mapping of path to content, and return the role of each top-level entry."""
    for name, content in files.items():
        write_file(data_directory.get_cohort_path("one") / name, content)
    rows = validate_directory_layout(open_inputs(data_directory)).get_frame(DIRECTORY_LAYOUT)
    return dict(zip(rows["entry"], rows["role"], strict=True))


@pytest.mark.parametrize("other_files", [{}, VALID_FILES], ids=["alone", "beside valid inputs"])
@pytest.mark.parametrize("name", ["counts.tsv", "counts.txt", "counts", "patients.xlsx"])
def test_top_level_data_file_is_an_error(data_directory, other_files, name):
    with pytest.raises(InputError, match=rf"^{name}: not read.*cohorts/one/ \(expression/, clinical/"):
        get_roles(data_directory, other_files | {name: MATRIX})


@pytest.mark.parametrize(
    ("settings", "path", "entry"),
    [
        ("signature: signature.tsv", "signature.tsv", "signature.tsv"),
        ("fractions: ./fractions.tsv", "fractions.tsv", "fractions.tsv"),
        ("gene_sets: [sets/a.gmt]", "sets/a.gmt", "sets/"),
        ("models: [expression_model/]", "expression_model/W.txt", "expression_model/"),
    ],
)
def test_entry_named_by_a_setting_is_accepted(data_directory, settings, path, entry):
    roles = get_roles(data_directory, VALID_FILES | {"cohort.yaml": settings, path: MATRIX})
    assert roles == VALID_ROLES | {entry: "named in cohort.yaml"}


def test_notes_and_unrelated_directories_are_listed_as_not_read(data_directory):
    roles = get_roles(data_directory, VALID_FILES | {"notes.txt": "Sequenced in May.\n", "archive/old.tsv": MATRIX})
    assert roles == VALID_ROLES | {"notes.txt": "not read", "archive/": "not read"}


@pytest.mark.parametrize("name", ["HOLD", "README.md", ".DS_Store", "counts.tsv.part"])
def test_non_data_file_is_not_listed(data_directory, name):
    assert get_roles(data_directory, VALID_FILES | {name: MATRIX}) == VALID_ROLES


@pytest.mark.parametrize(("name", "expected_name"), [("Expression", "expression"), ("repertoire", "repertoires")])
def test_misspelled_input_directory_is_an_error(data_directory, name, expected_name):
    with pytest.raises(InputError, match=f"^{name}/: not read.* is named {expected_name}/"):
        get_roles(data_directory, {"clinical/patients.csv": "id,age\na,60\n", f"{name}/counts.tsv": MATRIX})


def test_misspelled_directory_without_data_is_accepted(data_directory):
    (data_directory.get_cohort_path("one") / "Clinical").mkdir(parents=True)
    assert get_roles(data_directory, VALID_FILES) == VALID_ROLES | {"Clinical/": "not read"}


@pytest.mark.parametrize("directory", [".", "expression"])
@pytest.mark.parametrize("files", [{}, {"cohort.yaml": "study: s", "notes.txt": "To do.\n"}])
def test_cohort_without_input_files_is_an_error(data_directory, directory, files):
    (data_directory.get_cohort_path("one") / directory).mkdir(parents=True)
    with pytest.raises(InputError, match="cohorts/one/ has no input files"):
        get_roles(data_directory, files)
