"""The held-out scores of every trained classifier, in one table."""

from lymph_assets.analyses.frames import concat_frames
from lymph_assets.analyses.inputs import Inputs
from lymph_assets.analyses.result import AnalysisResult
from lymph_assets.tables.repertoire import DIAGNOSIS_SCORES
from lymph_assets.tables.subtypes import MODEL_SCORES, TRAINING_SCORES


def collect_model_scores(inputs: Inputs) -> AnalysisResult:
    """Concatenate the scores of the classifiers trained on expression and on repertoires."""
    parts = [inputs.read_table(table)[["model", "metric", "value"]] for table in (TRAINING_SCORES, DIAGNOSIS_SCORES)]
    return AnalysisResult({MODEL_SCORES: concat_frames(parts)})
