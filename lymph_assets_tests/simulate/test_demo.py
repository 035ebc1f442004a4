"""The names and atomicity of the demo's cohort directories."""

import pytest

from lymph_assets.paths import SIMULATED_MARKER
from lymph_assets.simulate import demo


def write_stub_cohort(path, study):
    path.mkdir()
    (path / "cohort.yaml").write_text(f"study: {study}\n")
    (path / SIMULATED_MARKER).touch()


@pytest.fixture(autouse=True)
def _stub_cohort_writers(monkeypatch):
    monkeypatch.setattr(demo, "_COHORT_WRITERS", {"first": write_stub_cohort, "second": write_stub_cohort})


def test_existing_demo_cohort_is_not_overwritten(data_directory):
    assert demo.write_demo(data_directory) == ["first", "second"]
    settings_path = data_directory.get_cohort_path("first") / "cohort.yaml"
    settings_path.write_text("study: edited\n")
    assert demo.write_demo(data_directory) == ["first", "second"]
    assert settings_path.read_text() == "study: edited\n"


def test_name_conflict_adds_suffix_to_every_cohort_and_the_study(data_directory):
    data_directory.get_cohort_path("second").mkdir()
    data_directory.get_cohort_path("first_2").symlink_to(data_directory.root / "unmounted")
    assert demo.write_demo(data_directory) == ["first_3", "second_3"]
    assert (data_directory.get_cohort_path("first_3") / "cohort.yaml").read_text() == "study: simulated_demo_3\n"
    assert list(data_directory.get_cohort_path("second").iterdir()) == []


def test_failed_write_leaves_no_partial_cohort(data_directory, monkeypatch):
    def write_then_fail(path, study):
        write_stub_cohort(path, study)
        raise OSError("disk full")

    monkeypatch.setitem(demo._COHORT_WRITERS, "second", write_then_fail)
    with pytest.raises(OSError, match="disk full"):
        demo.write_demo(data_directory)
    assert [path.name for path in data_directory.cohorts.iterdir()] == ["first"]
