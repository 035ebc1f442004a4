"""Simulated heavy-chain repertoires with known diagnoses, in MiXCR's format.

The diagnoses follow Schmidt-Barbo et al. (2024): CLL is nearly monoclonal, DLBCL has a smaller and more mutated clone,
and NLPBL has a minor clone with a long junction among bystander B cells. The parameters are not from the paper, and the
classes overlap by design. A score on these data validates the method; it does not estimate diagnostic accuracy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lymph_assets.intake.repertoire.sequences import translate
from lymph_assets.paths import SIMULATED_MARKER, InputDirectory
from lymph_assets.simulate.clinical import format_vital_status

# Each segment's genes are in descending order of simulated usage.
_V_GENE_NUMBERS_BY_FAMILY = {
    3: (23, 30, 7, 21, 48, 33, 15, 74, 11, 9, 53, 49, 66, 64, 13, 20, 43, 72, 73),
    4: (34, 39, 59, 61, 4, 31, 28),
    1: (69, 2, 18, 46, 8, 3, 24, 58, 45),
    5: (51,),
    2: (5, 70, 26),
    6: (1,),
}
_V_GENES = [f"IGHV{family}-{number}" for family, numbers in _V_GENE_NUMBERS_BY_FAMILY.items() for number in numbers]
_D_GENES = [f"IGHD{family}-{family + offset}" for family in range(1, 7) for offset in (0, 6, 13, 19)]
_J_GENES = [f"IGHJ{number}" for number in (4, 6, 5, 3, 2, 1)]

_SENSE_CODONS = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in {"TAA", "TAG", "TGA"}]
_CODON_BYTES = np.frombuffer("".join(_SENSE_CODONS).encode(), np.uint8).reshape(-1, 3)
_MIN_JUNCTION_RESIDUES = 8
_MAX_JUNCTION_RESIDUES = 32
_BYSTANDER_JUNCTION_RESIDUES = 16
_V_ALIGNMENT_LENGTH = 290
_MUTATION_COUNT_LIMIT = 30  # Exclusive.
_PREFERRED_V_GENE_PROBABILITY = 0.3
_OUT_OF_FRAME_PROBABILITY = 0.08


@dataclass(frozen=True)
class _Diagnosis:
    """The simulation parameters of one diagnosis.

    Attributes
    ----------
    prevalence
        The fraction of patients, as in the paper.
    clone_fraction_beta
        The parameters of the beta distribution of the tumor clone's read fraction; None if there is no tumor.
    junction_residues
        The mean length of the tumor clone's junction, in amino acids.
    preferred_v_gene
        The V gene that is overrepresented among tumor clones.
    mutated_fraction
        The mean fraction of bystander clonotypes that are hypermutated. A tumor clone has twice that probability.
    """

    prevalence: float
    clone_fraction_beta: tuple[float, float] | None
    junction_residues: int
    preferred_v_gene: str | None
    mutated_fraction: float
    yearly_hazard: float


_DIAGNOSES = {
    "CLL": _Diagnosis(348 / 911, (8, 1.2), 18, "IGHV1-69", mutated_fraction=0.22, yearly_hazard=0.08),
    "healthy": _Diagnosis(291 / 911, None, 16, None, mutated_fraction=0.19, yearly_hazard=0.01),
    "DLBCL": _Diagnosis(182 / 911, (2, 2.5), 15, "IGHV4-34", mutated_fraction=0.45, yearly_hazard=0.25),
    "NLPBL": _Diagnosis(90 / 911, (1.5, 25), 24, "IGHV3-48", mutated_fraction=0.18, yearly_hazard=0.04),
}


@dataclass(frozen=True)
class _Receptors:
    """Arrays with one row per clonotype. A junction is the first `junction_lengths` bytes of `junction_bytes`."""

    v_indices: np.ndarray
    d_indices: np.ndarray
    j_indices: np.ndarray
    junction_bytes: np.ndarray
    junction_lengths: np.ndarray
    mutation_counts: np.ndarray

    def copy_first_row_from(self, source: _Receptors) -> None:
        for field in fields(self):
            getattr(self, field.name)[0] = getattr(source, field.name)[0]


def make_patients(sample_count: int, patient_count: int, seed: int, prefix: str = "SIM") -> pd.DataFrame:
    """Draw a clinical table, indexed by sample, with the patient, diagnosis and overall survival.

    Every patient has one sample, and the remaining samples are assigned to random patients.
    """
    generator = np.random.default_rng(seed)
    cumulative_prevalence = np.cumsum([diagnosis.prevalence for diagnosis in _DIAGNOSES.values()])
    diagnosis_indices = np.searchsorted(cumulative_prevalence, np.arange(patient_count) / patient_count)
    diagnoses = generator.permutation(np.array(list(_DIAGNOSES))[diagnosis_indices])
    death_years = generator.exponential([1 / _DIAGNOSES[name].yearly_hazard for name in diagnoses])
    censoring_years = generator.uniform(3, 10, patient_count)
    patients = pd.DataFrame(
        {
            "PATIENT_ID": [f"{prefix}-P{index + 1:04}" for index in range(patient_count)],
            "diagnosis": diagnoses,
            "OS_MONTHS": (12 * np.minimum(death_years, censoring_years) + 0.1).round(1),
            "OS_STATUS": format_vital_status(death_years < censoring_years),
        }
    )
    resampled_patients = generator.integers(patient_count, size=sample_count - patient_count)
    patient_indices = np.sort(np.concatenate([np.arange(patient_count), resampled_patients]))
    sample_ids = pd.Index([f"{prefix}-S{index + 1:04}" for index in range(sample_count)], name="SAMPLE_ID")
    return patients.iloc[patient_indices].set_axis(sample_ids)


def make_repertoires(patients: pd.DataFrame, mean_clonotype_count: int, seed: int) -> Iterator[tuple[str, pa.Table]]:
    """Yield the ID and MiXCR table of each sample in `patients`. A patient's samples share one tumor clone."""
    for patient_index, (_, samples) in enumerate(patients.groupby("PATIENT_ID")):
        generator = np.random.default_rng([seed, patient_index])
        diagnosis = _DIAGNOSES[samples["diagnosis"].iloc[0]]
        tumor_clone = _draw_receptors(generator, 1, diagnosis.junction_residues, 2 * diagnosis.mutated_fraction)
        if generator.random() < _PREFERRED_V_GENE_PROBABILITY and diagnosis.preferred_v_gene:
            tumor_clone.v_indices[0] = _V_GENES.index(diagnosis.preferred_v_gene)
        mutated_fraction = generator.beta(12 * diagnosis.mutated_fraction, 12 * (1 - diagnosis.mutated_fraction))
        for sample_id in samples.index:
            clonotype_count = round(mean_clonotype_count * generator.uniform(0.6, 1.4))
            receptors = _draw_receptors(generator, clonotype_count, _BYSTANDER_JUNCTION_RESIDUES, mutated_fraction)
            abundances = generator.lognormal(0, generator.uniform(0.6, 1.2), clonotype_count)
            if diagnosis.clone_fraction_beta:
                clone_fraction = min(generator.beta(*diagnosis.clone_fraction_beta), 0.99)
                abundances[0] = abundances[1:].sum() * clone_fraction / (1 - clone_fraction)
                receptors.copy_first_row_from(tumor_clone)
            is_out_of_frame = generator.random(clonotype_count - 1) < _OUT_OF_FRAME_PROBABILITY
            receptors.junction_lengths[1:][is_out_of_frame] -= 1
            depth = mean_clonotype_count * generator.uniform(50, 150)
            read_counts = np.ceil(depth * abundances / abundances.sum()).astype(int)
            yield sample_id, _build_mixcr_table(receptors, read_counts)


def _draw_receptors(
    generator: np.random.Generator, count: int, mean_residues: int, mutation_probability: float
) -> _Receptors:
    residue_counts = generator.normal(mean_residues, 3, count).round().astype(int)
    residue_counts = residue_counts.clip(_MIN_JUNCTION_RESIDUES, _MAX_JUNCTION_RESIDUES)
    codons = generator.integers(len(_SENSE_CODONS), size=(count, _MAX_JUNCTION_RESIDUES))
    # Every junction translates to CAR...W.
    codons[:, :3] = [_SENSE_CODONS.index(codon) for codon in ("TGT", "GCG", "AGA")]
    codons[np.arange(count), residue_counts - 1] = _SENSE_CODONS.index("TGG")

    def draw_gene_indices(genes: list[str]) -> np.ndarray:
        weights = 1 / (np.arange(len(genes)) + 3)
        return generator.choice(len(genes), count, p=weights / weights.sum())

    return _Receptors(
        v_indices=draw_gene_indices(_V_GENES),
        d_indices=draw_gene_indices(_D_GENES),
        j_indices=draw_gene_indices(_J_GENES),
        junction_bytes=_CODON_BYTES[codons].reshape(count, -1),
        junction_lengths=3 * residue_counts,
        mutation_counts=np.where(
            generator.random(count) < mutation_probability,
            generator.integers(7, _MUTATION_COUNT_LIMIT, count),
            generator.poisson(0.7, count),
        ),
    )


def _build_mixcr_table(receptors: _Receptors, read_counts: np.ndarray) -> pa.Table:
    offsets = np.concatenate([[0], receptors.junction_lengths.cumsum()]).astype(np.int32)
    is_in_junction = np.arange(receptors.junction_bytes.shape[1]) < receptors.junction_lengths[:, None]
    junctions = pa.StringArray.from_buffers(
        len(read_counts), pa.py_buffer(offsets), pa.py_buffer(receptors.junction_bytes[is_in_junction])
    )
    alignments = pa.array([_format_v_alignment(count) for count in range(_MUTATION_COUNT_LIMIT)])
    columns = {
        "cloneCount": read_counts,
        "cloneFraction": (read_counts / read_counts.sum()).round(8),
        "allVHitsWithScore": _format_gene_hits(_V_GENES, receptors.v_indices),
        "allDHitsWithScore": _format_gene_hits(_D_GENES, receptors.d_indices),
        "allJHitsWithScore": _format_gene_hits(_J_GENES, receptors.j_indices),
        "allVAlignments": alignments.take(receptors.mutation_counts),
        "nSeqCDR3": junctions,
        "aaSeqCDR3": pc.fill_null(translate(junctions), "CAR_W"),
    }
    return pa.table(columns).sort_by([("cloneCount", "descending")])


def _format_gene_hits(genes: list[str], indices: np.ndarray) -> pa.Array:
    return pa.array([f"{gene}*00(100)" for gene in genes]).take(indices)


def _format_v_alignment(mutation_count: int) -> str:
    substitutions = "".join(f"SA{9 * index + 5}G" for index in range(mutation_count))
    return f"0|{_V_ALIGNMENT_LENGTH}|316|0|{_V_ALIGNMENT_LENGTH}|{substitutions}|1400.0"


def write_repertoires(path: Path, patients: pd.DataFrame, mean_clonotype_count: int, seed: int) -> None:
    """Write `repertoires/` and `clinical/` in the cohort directory `path`. `patients` is from `make_patients`."""
    for directory in (InputDirectory.REPERTOIRES, InputDirectory.CLINICAL):
        (path / directory).mkdir(parents=True)
    options = csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
    for sample_id, table in make_repertoires(patients, mean_clonotype_count, seed):
        csv.write_csv(table, path / InputDirectory.REPERTOIRES / f"{sample_id}.clones_IGH.tsv", options)
    patients.to_csv(path / InputDirectory.CLINICAL / "samples.tsv", sep="\t")
    (path / SIMULATED_MARKER).touch()


def write_diagnosis_cohort(path: Path, study: str = "simulated_repertoires", seed: int = 1) -> None:
    """Write the demo's repertoire cohort, whose settings train a diagnosis classifier on a reduced search grid."""
    patients = make_patients(sample_count=120, patient_count=90, seed=seed, prefix=f"BCR{seed}")
    write_repertoires(path, patients, mean_clonotype_count=200, seed=seed)
    (path / "cohort.yaml").write_text(
        "# Simulated repertoires, not patients. The planted classes are in clinical/; any score is simulated too.\n"
        f"study: {study}\npatient: PATIENT_ID\n"
        "discover:\n  diagnosis: {label: diagnosis, top: [1, 2, 5, 20], trees: 200}\n"
    )
