"""Steen et al.'s published B-cell state abundances with the public outcomes, as four clinical-only cohorts."""

import numpy as np
import pandas as pd
from scipy import stats

from lymph_assets_tests.support import write_file

STATES = [f"B cells S{number}" for number in range(1, 6)]
COHORTS = ["schmitz", "chapuy", "ennishi", "reddy"]

_TABLE_S2_PATH = "bulk/steen_2021/Steen2021_TableS2.xlsx"
_SCHMITZ_PATIENT_COUNT = 574
_REDDY_ENDPOINTS = "endpoints:\n  OS: {time: Overall Survival years, status: Censored, event: 0}\n"


def read_published_log_p(shared):
    """Read Table S2E: the signed -log10 p of each state, by cohort and pooled model."""
    sheet = pd.read_excel(shared / _TABLE_S2_PATH, sheet_name="S2E", header=5)
    columns = [*COHORTS, "pooled", "cell of origin", "genetic subtype"]
    return sheet.iloc[: len(STATES), 1 : 1 + len(columns)].set_axis(columns, axis=1).set_axis(STATES)


def compute_signed_log_p(z):
    """Convert `z` to its two-sided -log10 p, with the sign of `z`."""
    return -np.sign(z) * np.log10(2 * stats.norm.sf(np.abs(z)))


def write_cohorts(shared, data_directory):
    """Write the four cohorts, as the study `steen`, with the abundances as clinical features."""
    all_abundances = pd.read_excel(shared / _TABLE_S2_PATH, sheet_name="S2F", header=2, index_col=0)
    for cohort, outcomes in _read_outcomes(shared / "bulk").items():
        abundances = all_abundances.loc[all_abundances["Cohort"] == f"{cohort.title()} et al.", STATES]
        table = abundances.rename(_normalize_id).join(outcomes.rename(_normalize_id), how="inner")
        settings = f"study: steen\nfeatures: [{', '.join(STATES)}]\n"
        if cohort == "reddy":
            settings += _REDDY_ENDPOINTS
        cohort_path = data_directory.get_cohort_path(cohort)
        write_file(cohort_path / "clinical" / "patients.csv", table.rename_axis("patient_id").to_csv())
        write_file(cohort_path / "cohort.yaml", settings)


def _read_outcomes(bulk_directory):
    """Return each cohort's public outcomes and subtype calls, indexed by the sample IDs of Table S2F."""
    wright = pd.read_excel(bulk_directory / "schmitz_2018/Wright2020_TableS1_LymphGen.xlsx", header=1, index_col=1)
    wright = wright.rename(columns=lambda name: " ".join(name.split()))
    wright = wright[["Time to last Follow up (Years)", "Status at last Follow up", "COO Class", "LymphGen call"]]
    schmitz = pd.read_csv(bulk_directory / "schmitz_2018/TableS9_characteristics.tsv", sep="\t", index_col=0)
    chapuy = pd.read_csv(
        bulk_directory / "chapuy_2018/TableS1_master.txt", sep="\t", header=1, index_col="individual_id"
    )
    reddy = pd.read_excel(bulk_directory / "reddy_2017/DLBCL_Reddy.xlsx", index_col=0)
    reddy = reddy.rename(index=lambda name: f"X{name}", columns={"ABC GCB (RNAseq)": "COO"})
    return {
        "schmitz": schmitz.iloc[:_SCHMITZ_PATIENT_COUNT].join(wright["LymphGen call"]),
        "chapuy": wright.rename(_normalize_id).rename(chapuy["GEPID1"].rename(_normalize_id)),
        "ennishi": wright,
        "reddy": reddy[["Overall Survival years", "Censored", "COO"]],
    }


def _normalize_id(sample_id):
    return str(sample_id).upper().replace("-", "_").replace(".", "_").removeprefix("X")
