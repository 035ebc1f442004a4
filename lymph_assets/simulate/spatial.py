"""Simulated tissue with known spatial structure: Visium sections, and regions of imaged cells."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from lymph_assets.paths import SIMULATED_MARKER, InputDirectory
from lymph_assets.references.ecotyper import write_state_model
from lymph_assets.simulate.bulk import TRUTH_DIRECTORY, format_true_labels, make_planted_model, write_signature
from lymph_assets.simulate.clinical import format_vital_status
from lymph_assets.simulate.single_cell import format_barcodes
from lymph_assets.simulate.tumors import CELL_TYPES, STATE_COUNT, Tissue, get_mean_fractions, make_tissue

PHENOTYPES = ["B", "CD4 T", "CD8 T", "Macrophage"]
# By niche, the mean fraction of each of `PHENOTYPES`.
NICHES = {"follicular": [0.55, 0.25, 0.1, 0.1], "inflamed": [0.15, 0.3, 0.4, 0.15], "myeloid": [0.2, 0.1, 0.1, 0.6]}

_CLUSTER_AFFINITIES = np.array([1.5, 1.2, 0, 0])  # For each of `PHENOTYPES`.
_FOURIER_FEATURE_COUNT = 200
_PIXELS_PER_MICROMETER = 2.7
_IMAGE_MARGIN_PIXELS = 500
_SPOT_PITCH_MICROMETERS = 100
_FOLLICLE_RADIUS_MICROMETERS = 260
_CELL_SPACING_MICROMETERS = 12
_SPOTS_PER_FOLLICLE = 80
_UNASSIGNED = -1


@dataclass(frozen=True)
class Section:
    """A Visium section. `counts`, `genes` and `spots` are the observed data, and the other fields the ground truth.

    Attributes
    ----------
    counts
        UMI counts, spots by `genes`.
    spots
        By barcode, the columns of Space Ranger's `tissue_positions.csv`.
    follicle
        By barcode, whether the spot is in a follicle.
    fractions, states, ecotypes
        By barcode, as in `Tumors`.
    """

    counts: sparse.csr_array
    genes: pd.Index
    spots: pd.DataFrame
    follicle: pd.Series
    fractions: pd.DataFrame
    states: pd.DataFrame
    ecotypes: pd.Series


def make_smooth_fields(
    points: np.ndarray, length_scale: float, field_count: int, generator: np.random.Generator
) -> np.ndarray:
    """Evaluate independent standard Gaussian random fields at the 2D `points`, and return points by fields.

    The fields are sums of random Fourier features, which approximate a squared-exponential covariance.
    """
    frequencies = generator.normal(0, 1 / length_scale, (field_count, 2, _FOURIER_FEATURE_COUNT))
    phases = generator.uniform(0, 2 * np.pi, (field_count, 1, _FOURIER_FEATURE_COUNT))
    fields: np.ndarray = np.cos(points @ frequencies + phases).sum(axis=2) / np.sqrt(_FOURIER_FEATURE_COUNT / 2)
    return fields.T


def make_spot_grid(row_count: int, column_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return Visium's hexagonal array as Space Ranger's position table, and as coordinates in micrometers."""
    spot_indices = np.arange(row_count * column_count)
    array_rows, indices_in_row = np.divmod(spot_indices, column_count)
    array_columns = 2 * indices_in_row + array_rows % 2
    half_pitch = _SPOT_PITCH_MICROMETERS / 2
    points = np.column_stack([half_pitch * array_columns, half_pitch * np.sqrt(3) * array_rows])
    pixels = (_IMAGE_MARGIN_PIXELS + _PIXELS_PER_MICROMETER * points).round().astype(int)
    positions = {
        "in_tissue": 1,
        "array_row": array_rows,
        "array_col": array_columns,
        "pxl_row_in_fullres": pixels[:, 1],
        "pxl_col_in_fullres": pixels[:, 0],
    }
    return pd.DataFrame(positions, index=pd.Index(format_barcodes(spot_indices), name="barcode")), points


def make_section(
    tissue: Tissue, seed: int, *, row_count: int = 24, column_count: int = 21, depth: int = 8000, coupling: float = 0.85
) -> Section:
    """Draw a section with the first ecotype in the follicles, and the other ecotypes in patches between them.

    `depth` is the median UMI count of a spot. It varies about fourfold across the section, as cell density does.
    `coupling` is the probability that a cell type takes the state of the spot's ecotype, as in `make_tumors`.
    """
    generator = np.random.default_rng(seed)
    spots, points = make_spot_grid(row_count, column_count)
    follicle_count = max(2, len(points) // _SPOTS_PER_FOLLICLE)
    centers = points[generator.choice(len(points), follicle_count, replace=False)]
    is_in_follicle = cdist(points, centers).min(axis=1) < _FOLLICLE_RADIUS_MICROMETERS
    patch_ecotypes = 1 + make_smooth_fields(points, 250, STATE_COUNT - 1, generator).argmax(axis=1)
    ecotypes = np.where(is_in_follicle, 0, patch_ecotypes)

    abundances = get_mean_fractions() * np.exp(0.4 * make_smooth_fields(points, 300, len(CELL_TYPES), generator))
    abundances[is_in_follicle, list(CELL_TYPES).index("B cells")] *= 2
    fractions = generator.gamma(30 * abundances)
    fractions /= fractions.sum(axis=1, keepdims=True)
    is_coupled = generator.random(fractions.shape) < coupling
    states = np.where(is_coupled, ecotypes[:, None], generator.integers(STATE_COUNT, size=fractions.shape))

    means = np.zeros((len(points), len(tissue.levels)))
    for type_index, cell_type in enumerate(CELL_TYPES):
        state_profiles = np.exp(tissue.levels[cell_type].to_numpy() + tissue.programs[cell_type].T)
        means += state_profiles[states[:, type_index]] * fractions[:, [type_index]]
    log_densities = 0.4 * make_smooth_fields(points, 400, 1, generator)
    spot_depths = depth * np.exp(log_densities + generator.normal(0, 0.2, (len(points), 1)))
    means *= spot_depths / means.sum(axis=1, keepdims=True) * generator.gamma(10, 0.1, means.shape)
    return Section(
        counts=sparse.csr_array(generator.poisson(means).astype(np.int32)),
        genes=tissue.levels.index,
        spots=spots,
        follicle=pd.Series(is_in_follicle, index=spots.index),
        fractions=pd.DataFrame(fractions, index=spots.index, columns=list(CELL_TYPES)),
        states=pd.DataFrame(states, index=spots.index, columns=list(CELL_TYPES)),
        ecotypes=pd.Series(ecotypes, index=spots.index),
    )


def write_section(directory: Path, section: Section) -> None:
    """Write `section` in Space Ranger's format, with the follicles as a category exported from Loupe Browser."""
    import h5py

    (directory / "spatial").mkdir(parents=True)
    gene_names = np.array(section.genes, "S")
    datasets = {
        "data": section.counts.data,
        "indices": section.counts.indices,
        "indptr": section.counts.indptr,
        "shape": section.counts.shape[::-1],
        "barcodes": np.array(section.spots.index, "S"),
        "features/id": gene_names,
        "features/name": gene_names,
        "features/feature_type": [b"Gene Expression"] * len(gene_names),
    }
    with h5py.File(directory / "filtered_feature_bc_matrix.h5", "w") as file:
        for name, values in datasets.items():
            file.create_dataset(f"matrix/{name}", data=values, compression="gzip")
    section.spots.to_csv(directory / "spatial" / "tissue_positions.csv")
    section.follicle.map({True: "Follicle", False: ""}).rename("Histology").to_csv(directory / "histology.csv")


def make_region(
    niche: str, cell_count: int, generator: np.random.Generator, *, has_patches: bool = True
) -> pd.DataFrame:
    """Draw the `x` and `y` (in micrometers) and `phenotype` of the cells in a square region of one of `NICHES`.

    If `has_patches` is true, B cells form patches that also contain CD4 T cells. Otherwise phenotype is independent of
    position.
    """
    points = generator.uniform(0, _CELL_SPACING_MICROMETERS * np.sqrt(cell_count), (cell_count, 2)).round(1)
    patch_field = make_smooth_fields(points, 40, 1, generator)
    phenotype_counts = generator.multinomial(cell_count, generator.dirichlet(150 * np.array(NICHES[niche])))
    # Gumbel top-k sampling: each phenotype in turn takes the unassigned positions with its highest scores.
    scores = generator.gumbel(size=(cell_count, len(PHENOTYPES)))
    if has_patches:
        scores += patch_field * _CLUSTER_AFFINITIES
    phenotype_indices = np.full(cell_count, _UNASSIGNED)
    for index, count in enumerate(phenotype_counts):
        ranked_positions = np.argsort(np.where(phenotype_indices == _UNASSIGNED, -scores[:, index], np.inf))
        phenotype_indices[ranked_positions[:count]] = index
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "phenotype": np.array(PHENOTYPES)[phenotype_indices]})


def make_imaging(
    patient_count: int, seed: int, *, regions_per_patient: int = 3, cells_per_region: int = 400
) -> pd.DataFrame:
    """Draw imaged cells with their `sample`, `region` and true `niche`. Only even-numbered patients have patches."""
    generator = np.random.default_rng(seed)
    tables = []
    for patient_number in range(1, patient_count + 1):
        for region_number in range(1, regions_per_patient + 1):
            niche = str(generator.choice(list(NICHES)))
            table = make_region(niche, cells_per_region, generator, has_patches=patient_number % 2 == 0)
            tables.append(table.assign(sample=f"SIMS-{patient_number:02}", region=f"ROI {region_number}", niche=niche))
    return pd.concat(tables, ignore_index=True)


def write_spatial_cohort(
    path: Path, study: str, tissue: Tissue | None = None, seed: int = 7, patient_count: int = 24
) -> None:
    """Write the cohort directory `path`, with imaged regions of every patient and a Visium section of the second.

    Patients whose B cells form patches have a quarter of the hazard of the others.
    """
    tissue = tissue or make_tissue()
    for directory in (InputDirectory.IMAGING, InputDirectory.CLINICAL, TRUTH_DIRECTORY):
        (path / directory).mkdir(parents=True)
    cells = make_imaging(patient_count, seed)
    cells.drop(columns="niche").to_csv(path / InputDirectory.IMAGING / "cells.csv", index=False)
    cells[["sample", "region", "niche"]].drop_duplicates().to_csv(path / TRUTH_DIRECTORY / "regions.csv", index=False)

    generator = np.random.default_rng(seed)
    sample_ids = cells["sample"].unique()
    has_patches = np.arange(1, patient_count + 1) % 2 == 0
    death_months = generator.exponential(np.where(has_patches, 96, 24))
    censoring_months = generator.uniform(48, 144, patient_count)
    clinical = {
        "PATIENT_ID": sample_ids,
        "PATTERN": np.where(has_patches, "nodular", "diffuse"),
        "OS_MONTHS": np.minimum(death_months, censoring_months).round(1) + 0.5,
        "OS_STATUS": format_vital_status(death_months <= censoring_months),
    }
    pd.DataFrame(clinical).to_csv(path / InputDirectory.CLINICAL / "patients.tsv", sep="\t", index=False)

    section = make_section(tissue, seed)
    write_section(path / InputDirectory.VISIUM / sample_ids[1], section)
    format_true_labels(section.states, section.ecotypes).to_csv(path / TRUTH_DIRECTORY / "spots.csv")
    write_signature(path / "signature.tsv", tissue)
    write_state_model(make_planted_model(tissue), path / "simulated")
    (path / "cohort.yaml").write_text(
        f"# Simulated tissue, not patients. What was planted is in truth/.\nstudy: {study}\n"
        "signature: signature.tsv\nmodels: [simulated/]\ngroups: [PATTERN]\n"
    )
    (path / SIMULATED_MARKER).touch()
