"""Simulated clinical tables: the IPI factors, and a randomized trial with a known predictive feature."""

import numpy as np
import pandas as pd

from lymph_assets.simulate.tumors import Tumors, draw_survival

CONTROL = "R-CHOP"
NEW_ARM = "R-CHOP + X"
TRIAL_SETTINGS = f"trial: {{arm: TRT_ARM, control: {CONTROL}}}\n"
# The benefit of the new arm increases with this cell type's fraction, which is independent of the prognostic ecotype.
PREDICTIVE_CELL_TYPE = "T cells CD8"

_LATENT_FACTOR_COUNT = 5


def format_vital_status(events: pd.Series | np.ndarray) -> np.ndarray:
    """Convert boolean `events` to the values of cBioPortal's `OS_STATUS`."""
    return np.where(events, "1:DECEASED", "0:LIVING")


def format_overall_survival(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns `years` and `event` to cBioPortal's `OS_MONTHS` and `OS_STATUS`."""
    return pd.DataFrame(
        {"OS_MONTHS": (12 * outcomes["years"]).round(2), "OS_STATUS": format_vital_status(outcomes["event"])}
    )


def make_factors(patients: pd.Index, seed: int) -> pd.DataFrame:
    """Draw the factors of IPI, R-IPI and NCCN-IPI, with column names that are recognized without settings."""
    generator = np.random.default_rng((seed, 0))
    patient_count = len(patients)
    site_counts = generator.poisson(0.9, patient_count)
    columns = {
        "AGE": generator.normal(63, 13, patient_count).clip(18, 92).astype(int),
        "STAGE": generator.choice(["I", "II", "III", "IV"], patient_count, p=[0.15, 0.25, 0.25, 0.35]),
        "ECOG": generator.choice(4, patient_count, p=[0.45, 0.35, 0.15, 0.05]),
        "LDH_RATIO": generator.lognormal(0.1, 0.6, patient_count).round(2),
        "EXTRANODAL_SITES": site_counts,
        "MAJOR_ORGAN": np.where(generator.binomial(site_counts, 0.4) > 0, "yes", "no"),
    }
    return pd.DataFrame(columns, index=patients)


def compute_ipi_points(factors: pd.DataFrame) -> pd.Series:
    """Count the adverse IPI factors of each patient in a result of `make_factors`."""
    adverse_factors = [
        factors["AGE"] > 60,
        factors["STAGE"].isin(["III", "IV"]),
        factors["ECOG"] >= 2,
        factors["LDH_RATIO"] > 1,
        factors["EXTRANODAL_SITES"] > 1,
    ]
    return pd.concat(adverse_factors, axis=1).sum(axis=1)


def make_trial(log_hazards: pd.Series, benefits: pd.Series, seed: int) -> pd.DataFrame:
    """Draw `years`, `event` and `treated` by patient, with 1:1 randomization.

    A patient's log hazard ratio is `log_hazards` in the control arm, and `log_hazards - benefits` in the new arm.
    """
    generator = np.random.default_rng((seed, 1))
    is_treated = generator.permutation(len(log_hazards)) % 2 == 0
    time_ratios = (benefits.where(is_treated, 0) - log_hazards).apply(np.exp)
    return draw_survival(generator, time_ratios).assign(treated=is_treated)


def make_trial_table(tumors: Tumors, seed: int) -> pd.DataFrame:
    """Draw the clinical table of a cohort that has `TRIAL_SETTINGS`.

    The hazard ratio is 2 from each ecotype to the next, and 1.4 per IPI point. In the new arm only, it is 1/3 per
    standard deviation of the fraction of `PREDICTIVE_CELL_TYPE`.
    """
    factors = make_factors(tumors.ecotypes.index, seed)
    log_hazards = np.log(2) * (tumors.ecotypes - 1) + np.log(1.4) * (compute_ipi_points(factors) - 2)
    biomarker = tumors.fractions[PREDICTIVE_CELL_TYPE]
    benefits = np.log(3) * (biomarker - biomarker.mean()) / biomarker.std()
    trial = make_trial(log_hazards, benefits, seed)
    table = factors.assign(TRT_ARM=np.where(trial["treated"], NEW_ARM, CONTROL))
    return table.join(format_overall_survival(trial)).rename_axis("PATIENT_ID")


def make_screen(
    patient_count: int,
    feature_count: int,
    seed: int,
    *,
    predictive: float = 0.0,
    prognostic: float = 0.0,
    treatment: float = 0.0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw a trial for a biomarker screen. Return the result of `make_trial`, and the features by patient.

    The features are correlated and skewed, like state abundances. Only the first two, named `predictive` and
    `prognostic`, can affect survival.

    Parameters
    ----------
    predictive
        The decrease in log hazard per standard deviation of the feature `predictive`, in the new arm.
    prognostic
        The decrease in log hazard per standard deviation of the feature `prognostic`, in both arms.
    treatment
        The decrease in log hazard of every patient in the new arm.
    """
    generator = np.random.default_rng((seed, 2))
    latent_factors = generator.normal(size=(patient_count, _LATENT_FACTOR_COUNT))
    shared_terms = latent_factors[:, np.arange(feature_count) % _LATENT_FACTOR_COUNT]
    values = np.maximum(0.6 * shared_terms + 0.8 * generator.normal(size=shared_terms.shape) + 0.5, 0)
    names = ["predictive", "prognostic", *(f"noise {number}" for number in range(1, feature_count - 1))]
    features = pd.DataFrame(values, columns=names)
    z_scores = (features - features.mean()) / features.std()
    trial = make_trial(-prognostic * z_scores["prognostic"], treatment + predictive * z_scores["predictive"], seed)
    return trial, features
