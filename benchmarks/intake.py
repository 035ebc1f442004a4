"""Reading and normalizing 20,000 genes by 1,000 simulated samples, against `pandas.read_csv` alone."""

from benchmarks._harness import create_temporary_data_directory, read_tsv, time_call
from lymph_assets.analyses.expression.normalization import read_expression_files
from lymph_assets.cache.state import DirectoryState
from lymph_assets.cache.tracked_inputs import open_unrestricted_inputs
from lymph_assets.defs.build import build_asset_graph
from lymph_assets.intake.files import IngestionLog
from lymph_assets.simulate.tumors import make_tissue, make_tumors


def read_cohort(data_directory, graph):
    inputs = open_unrestricted_inputs(DirectoryState(data_directory, graph).get_cohort("cohort"))
    return read_expression_files(inputs, IngestionLog())


def compare_readers(label, tables_by_file_name):
    graph = build_asset_graph()
    with create_temporary_data_directory() as data_directory:
        directory = data_directory.get_cohort_path("cohort") / "expression"
        directory.mkdir(parents=True)
        for file_name, table in tables_by_file_name.items():
            table.rename_axis("gene").to_csv(directory / file_name, sep="\t")
        seconds = time_call(lambda: read_cohort(data_directory, graph)).seconds
        peer_seconds = time_call(lambda: [read_tsv(directory / name) for name in tables_by_file_name]).seconds
    print(f"{label}: {seconds:.2f} s against {peer_seconds:.2f} s, {seconds / peer_seconds:.2f} times as long")


def main():
    tpm = make_tumors(make_tissue(20_000), sample_count=1000, seed=0).tpm.round(3)
    counts = (tpm * 30).round().astype(int)
    compare_readers("TPM", {"tpm.tsv": tpm})
    compare_readers("counts", {"counts.tsv": counts})
    compare_readers("counts, gzip", {"counts.tsv.gz": counts})
    compare_readers("counts, a file per sample", {f"{sample}.tsv": counts[[sample]] for sample in counts})
