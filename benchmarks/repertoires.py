"""`lymph run` on 911 simulated repertoires of 5,000 clonotypes, from MiXCR files to the model, with the whole grid."""

import lymph_assets
from benchmarks._harness import create_temporary_data_directory, run_lymph
from lymph_assets.simulate.repertoire import make_patients, write_repertoires

MEAN_CLONOTYPE_COUNT = 5700  # About 5,000 pass the filters.


def main():
    with create_temporary_data_directory() as data_directory:
        path = data_directory.get_cohort_path("large")
        write_repertoires(
            path, make_patients(sample_count=911, patient_count=578, seed=1), MEAN_CLONOTYPE_COUNT, seed=1
        )
        (path / "cohort.yaml").write_text("discover:\n  diagnosis: {label: diagnosis}\n")
        usage = run_lymph(data_directory, "run")
        with lymph_assets.connect(data_directory.root) as connection:
            (richness,) = connection.execute("SELECT avg(richness) FROM repertoire_metrics").fetchone()
            (score,) = connection.execute("SELECT value FROM diagnosis_scores WHERE metric = 'weighted_f1'").fetchone()
    print(f"{richness:.0f} clonotypes per sample: {usage}; simulated weighted F1 {score:.2f}")
