"""The demo study: one simulated cohort of each kind."""

import shutil
import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from lymph_assets.methods.states.model import StateModel
from lymph_assets.paths import SIMULATED_MARKER, DataDirectory
from lymph_assets.simulate.bulk import make_planted_model, write_cohort
from lymph_assets.simulate.clinical import TRIAL_SETTINGS
from lymph_assets.simulate.repertoire import write_diagnosis_cohort
from lymph_assets.simulate.single_cell import write_single_cell_cohort
from lymph_assets.simulate.spatial import write_spatial_cohort
from lymph_assets.simulate.tumors import Tissue, make_tissue, make_tumors

type _CohortWriter = Callable[[Path, str], None]  # Takes the cohort's directory and the study's name.

_DISCOVERY_SETTINGS = "discover:\n  states: {ranks: [2, 8]}\n  subtypes: {k: [2, 6], runs: 50}\n"


@cache
def _get_tissue() -> Tissue:
    return make_tissue()


@cache
def _get_state_model() -> StateModel:
    return make_planted_model(_get_tissue())


def _write_bulk_cohort(path: Path, study: str, *, sample_count: int, seed: int, settings: str) -> None:
    tumors = make_tumors(_get_tissue(), sample_count, seed, prefix=f"SIM{seed}")
    write_cohort(path, _get_tissue(), tumors, _get_state_model(), study, seed + 100, settings)


_COHORT_WRITERS: dict[str, _CohortWriter] = {
    "demo_discovery": partial(_write_bulk_cohort, sample_count=120, seed=1, settings=_DISCOVERY_SETTINGS),
    "demo_trial": partial(_write_bulk_cohort, sample_count=200, seed=2, settings=TRIAL_SETTINGS),
    "demo_cells": lambda path, study: write_single_cell_cohort(path, _get_tissue(), settings=f"study: {study}\n"),
    "demo_space": lambda path, study: write_spatial_cohort(path, study, _get_tissue()),
    "demo_repertoires": write_diagnosis_cohort,
}


def write_demo(data_directory: DataDirectory) -> list[str]:
    """Write the demo cohorts that are missing, and return the names of all of them, the two bulk cohorts first.

    No existing cohort is modified. If a user's cohort has one of the names, all the names get a numeric suffix.
    """
    suffix = _find_available_suffix(data_directory)
    for name, write_files in _COHORT_WRITERS.items():
        path = data_directory.get_cohort_path(name + suffix)
        if path.exists():
            continue
        # The sensor ignores hidden directories, so it never reads a partially written cohort.
        staging_directory = path.with_name(f".{uuid.uuid4().hex}")
        try:
            write_files(staging_directory, f"simulated_demo{suffix}")
            staging_directory.rename(path)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    return [name + suffix for name in _COHORT_WRITERS]


def _find_available_suffix(data_directory: DataDirectory) -> str:
    """Return the first of "", "_2", "_3", ... with which no demo cohort has the name of a user's cohort."""
    suffix = ""
    number = 1
    while any(_is_user_cohort(data_directory.get_cohort_path(name + suffix)) for name in _COHORT_WRITERS):
        number += 1
        suffix = f"_{number}"
    return suffix


def _is_user_cohort(path: Path) -> bool:
    return path.exists(follow_symlinks=False) and not (path / SIMULATED_MARKER).exists()
