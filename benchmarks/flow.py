"""LM22 fractions against flow cytometry, compared with the output of CIBERSORT and CIBERSORTx."""

import pandas as pd

from benchmarks._harness import LM22, SHARED, read_tsv
from lymph_assets.methods.deconvolution.fractions import deconvolve

# By flow cytometry population, a regular expression that matches its LM22 cell types.
POPULATION_PATTERNS = {"B": "^B", "CD8": "CD8", "CD4": "CD4|follicular|regulatory", "NK": "^NK", "Monocytes": "^Mono"}
POPULATIONS_BY_STUDY = {"pbmc20": list(POPULATION_PATTERNS), "fl14": ["B", "CD8", "CD4"]}


def sum_by_population(fractions, populations):
    """Sum `fractions` within each of `populations`, and renormalize each sample to 1."""
    table = pd.DataFrame({name: fractions.filter(regex=POPULATION_PATTERNS[name]).sum(axis=1) for name in populations})
    return table.div(table.sum(axis=1), axis=0).reset_index(drop=True)


def main():
    signature = read_tsv(LM22)
    rows = {}
    for study, peer, b_mode in (
        ("pbmc20", "cibersortx_bmode", True),
        ("pbmc20", "cibersort_website", False),
        ("fl14", "cibersort_website", False),
    ):
        directory = SHARED / "expected/cibersort" / study
        measured = sum_by_population(read_tsv(directory / "flow.tsv"), POPULATIONS_BY_STUDY[study])
        fractions_by_method = {
            peer: pd.read_csv(directory / f"{peer}.csv", index_col=0),
            "ours": deconvolve(read_tsv(directory / "mixture.tsv"), signature, b_mode=b_mode).fractions,
        }
        for method, fractions in fractions_by_method.items():
            estimated = sum_by_population(fractions, POPULATIONS_BY_STUDY[study])
            correlations = estimated.corrwith(measured)
            rmse = ((estimated - measured) ** 2).mean(axis=None) ** 0.5
            rows[study, b_mode, method] = correlations.to_dict() | {"mean r": correlations.mean(), "rmse": rmse}
    print(pd.DataFrame(rows).T.rename_axis(["study", "b-mode", "method"]).round(3).to_string())
