"""The samples in a cohort's `repertoires/` directory."""

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.intake.files import IngestionLog
from lymph_assets.intake.repertoire.reading import read_repertoires
from lymph_assets.paths import InputDirectory


def list_samples(inputs: Inputs, ingestion_log: IngestionLog) -> dict[str, str | None]:
    """Map each sample to the patient that its file names, which is always None for a repertoire."""
    files = inputs.list_files(InputDirectory.REPERTOIRES, ingestion_log)
    return {repertoire.sample: None for repertoire in read_repertoires(files, ingestion_log, names_only=True)}
