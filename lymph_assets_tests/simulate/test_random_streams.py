"""The documented figures depend on the simulators' exact draws. If one of these fails, measure the figures again.

Only integers and strings are compared, because the last bits of floats differ between platforms.
"""

import zlib

import numpy as np
import pytest

from lymph_assets.simulate.clinical import make_screen
from lymph_assets.simulate.repertoire import make_patients, make_repertoires
from lymph_assets.simulate.single_cell import CellExpressionModel, make_sample
from lymph_assets.simulate.spatial import make_imaging, make_section
from lymph_assets.simulate.subtypes import make_subtype_cohort
from lymph_assets.simulate.tumors import make_tissue, make_tumors


def draw_top_genes():
    return make_tumors(make_tissue(300), 20, seed=1).tpm.idxmax()


def draw_trial_events():
    trial, _ = make_screen(50, 4, seed=1, predictive=0.5, prognostic=0.5)
    return trial["event"]


def draw_bulk_counts():
    return make_subtype_cohort(10, 300, 3, seed=1).counts


def draw_cell_counts():
    return make_sample(CellExpressionModel.from_tissue(make_tissue(300)), "sample", 40, True, seed=1).counts.toarray()


def draw_spot_counts():
    return make_section(make_tissue(300), seed=1, row_count=4, column_count=5).counts.toarray()


def draw_phenotypes():
    return make_imaging(2, seed=1, cells_per_region=30)["phenotype"]


def draw_junctions():
    repertoires = make_repertoires(make_patients(4, 3, seed=1), 20, seed=1)
    return [junction for _, table in repertoires for junction in table["nSeqCDR3"].to_pylist()]


@pytest.mark.parametrize(
    ("draw_values", "expected_checksum"),
    [
        (draw_top_genes, 0xE6FB2BE5),
        (draw_trial_events, 0x0301B22E),
        (draw_bulk_counts, 0xB597592C),
        (draw_cell_counts, 0x1A8D98A4),
        (draw_spot_counts, 0x9EC75B4E),
        (draw_phenotypes, 0xC421DA33),
        (draw_junctions, 0xF78A2FDF),
    ],
)
def test_random_stream_is_unchanged(draw_values, expected_checksum):
    assert zlib.crc32(repr(np.asarray(draw_values()).tolist()).encode()) == expected_checksum
