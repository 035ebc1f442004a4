"""Fractions, states and ecotypes of each Visium spot, and their spatial arrangement. Sections are independent."""

import pandas as pd

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.analyses.result import AnalysisResult, CheckResult, describe_findings
from lymph_assets.analyses.spatial import checks
from lymph_assets.analyses.spatial.loading import list_sections
from lymph_assets.analyses.spatial.sample_ids import resolve_sample_ids
from lymph_assets.analyses.spatial.sections import SectionAnalyzer
from lymph_assets.intake.files import IngestionLog
from lymph_assets.tables.spatial import SECTION_FITS, SPOTS

_MIN_USABLE_SHARE = 0.5
_MIN_FIT_Z = 2


def analyze_spots(inputs: Inputs) -> AnalysisResult:
    """Deconvolve each section in `visium/`, and apply each of the cohort's state models to it."""
    sections = list_sections(inputs, IngestionLog())
    if not sections:
        return AnalysisResult()
    result = AnalysisResult(seed=inputs.settings.space.seed)
    sample_ids = resolve_sample_ids(inputs, (section.name for section in sections))
    analyzer = SectionAnalyzer(inputs, result)
    for section in sections:
        analyzer.add_section(section, sample_ids[section.name])

    if len(spots := result.get_frame(SPOTS)):
        result.checks[checks.SPOTS_USABLE] = _check_usable_spots(spots, inputs.settings.space.min_genes)
    fits = result.get_frame(SECTION_FITS).reindex(columns=["sample", "model", "fit", "reason"])
    if len(accepted_fits := fits[fits["reason"].isna()]):
        result.checks[checks.SECTIONS_FIT] = _check_fits(accepted_fits)
    return result


def _check_usable_spots(spots: pd.DataFrame, min_gene_count: int) -> CheckResult:
    shares = (spots["genes"] >= min_gene_count).astype(float).groupby(spots["sample"]).mean()
    problem = describe_findings(shares.index[shares < _MIN_USABLE_SHARE], "section", "with too few genes in most spots")
    return CheckResult(shares.min(), problem)


def _check_fits(fits: pd.DataFrame) -> CheckResult:
    weak_fits = fits.loc[fits["fit"] < _MIN_FIT_Z, ["sample", "model", "fit"]]
    names = [f"{sample} ({model}, z = {fit:.1f})" for sample, model, fit in weak_fits.itertuples(index=False)]
    problem = describe_findings(names, "section", "with a weak fit, so the state of a single spot is unreliable")
    return CheckResult(fits["fit"].min(), problem)
