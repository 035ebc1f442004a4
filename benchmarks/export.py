"""`lymph export` of a simulated matrix of 20,000 genes, in 10 and 100 million rows; and pandas on the smaller."""

import os
import shutil
from functools import partial

import numpy as np
import pandas as pd

import lymph_assets
from benchmarks._harness import create_temporary_data_directory, run_lymph, time_call
from lymph_assets.partition import Partition
from lymph_assets.tables.expression import NORMALIZED_EXPRESSION, SAMPLES
from lymph_assets.tables.rows import Matrices
from lymph_assets.tables.subtypes import ALL_CALLS
from lymph_assets.warehouse.catalog import refresh_catalog
from lymph_assets.warehouse.parquet import write_table
from lymph_assets.warehouse.records import Publication
from lymph_assets.warehouse.store import Store

GENE_COUNT = 20_000
CALLS_PER_SAMPLE = 35
SAMPLE_COUNTS = [int(count) for count in os.environ.get("LYMPH_BENCHMARK_SAMPLES", "500,5000").split(",")]
PANDAS_WRITERS = {"csv": pd.DataFrame.to_csv, "parquet": pd.DataFrame.to_parquet, "xlsx": pd.DataFrame.to_excel}


def publish_random_tables(data_directory, sample_count):
    generator = np.random.default_rng(0)
    sample_ids = [f"SIM-{index:05}" for index in range(sample_count)]
    genes = [f"G{index}" for index in range(GENE_COUNT)]
    matrix = pd.DataFrame(10 * generator.random((GENE_COUNT, sample_count), np.float32), genes, sample_ids)
    features = [f"type {index}" for index in range(CALLS_PER_SAMPLE)]
    call_keys = pd.MultiIndex.from_product([sample_ids, ["model"], features], names=["sample", "source", "feature"])
    rows_by_table = {
        SAMPLES: pd.DataFrame({"sample": sample_ids, "patient": sample_ids}),
        ALL_CALLS: call_keys.to_frame(index=False).assign(label=generator.choice(["S1", "S2", "S3"], len(call_keys))),
        NORMALIZED_EXPRESSION: Matrices([({}, matrix)]),
    }
    store = Store(data_directory)
    partition = Partition.for_cohort("cohort")
    tables = {
        table.name: write_table(store.get_table_directory(table.name, partition), table, partition.name, rows)
        for table, rows in rows_by_table.items()
    }
    store.commit(
        partition, NORMALIZED_EXPRESSION.name, Publication({"code": "benchmark"}, tables, "2027-01-01T00:00:00")
    )
    refresh_catalog(store)


def export_with_pandas(data_directory, file_format):
    table_names = ["sample_summary", SAMPLES.name, ALL_CALLS.name]
    if file_format != "xlsx":
        table_names.append(NORMALIZED_EXPRESSION.name)
    with lymph_assets.connect(data_directory.root) as connection:
        for name in table_names:
            frame = connection.sql(f"FROM {name}").df()
            PANDAS_WRITERS[file_format](frame, data_directory.exports / f"pandas.{file_format}", index=False)


def main():
    for sample_count in SAMPLE_COUNTS:
        with create_temporary_data_directory() as data_directory:
            publish_random_tables(data_directory, sample_count)
            print(f"{GENE_COUNT * sample_count:,} rows (the workbook omits the matrix):")
            for file_format in ("csv", "parquet", "duckdb", "h5ad", "xlsx"):
                usage = run_lymph(data_directory, "export", "--format", file_format)
                byte_count = sum(path.stat().st_size for path in data_directory.exports.rglob("*") if path.is_file())
                line = f"  {file_format:<8}{usage} of memory, {byte_count / 1e6:,.0f} MB written"
                if sample_count == SAMPLE_COUNTS[0] and file_format in PANDAS_WRITERS:
                    peer = time_call(partial(export_with_pandas, data_directory, file_format), repeats=1)
                    line += f"; pandas, already imported, {peer.seconds:.1f} s"
                print(line, flush=True)
                shutil.rmtree(data_directory.exports)
