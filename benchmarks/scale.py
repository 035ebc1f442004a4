"""The main job with the published models, on simulated mixtures of the TCGA tumors (20,501 genes)."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks._harness import create_temporary_data_directory, fetch_references, run_lymph
from benchmarks.recovery import simulate_tcga_mixtures

SAMPLE_COUNTS = (500, 5000)


def write_cohort(path, sample_count):
    for directory in ("expression", "clinical"):
        (path / directory).mkdir(parents=True)
    counts = (30 * simulate_tcga_mixtures(sample_count)).round().astype(np.int32)
    pyarrow.csv.write_csv(pa.Table.from_pandas(counts.reset_index()), path / "expression/counts.csv")
    generator = np.random.default_rng(0)
    outcomes = {
        "OS_years": generator.exponential(5, sample_count),
        "OS_status": generator.choice(["dead", "alive"], sample_count),
    }
    pd.DataFrame(outcomes, counts.columns.rename("id")).to_csv(path / "clinical/patients.csv")


def main():
    for sample_count in SAMPLE_COUNTS:
        with create_temporary_data_directory() as data_directory:
            fetch_references(data_directory)
            write_cohort(data_directory.get_cohort_path("large"), sample_count)
            check_usage = run_lymph(data_directory, "check")
            run_usage = run_lymph(data_directory, "run")
            table_gigabytes = sum(path.stat().st_size for path in data_directory.tables.rglob("*.parquet")) / 1e9
            print(
                f"{sample_count} samples: check {check_usage}; run {run_usage}; {table_gigabytes:.2f} GB of tables",
                flush=True,
            )
