"""Purified expression against the ground truth, compared with the bulk value, sliding-window NNLS and BayesPrism."""

import contextlib
import io

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from benchmarks._simulations import simulate_graded_counts, simulate_log_normal, simulate_real_cells
from lymph_assets.methods.deconvolution.fractions import deconvolve
from lymph_assets.methods.deconvolution.purification import purify

WINDOW_SAMPLES_PER_TYPE = 4
EM_ITERATION_COUNT = 300
MAX_SCORED_GENE_COUNT = 150  # Per cell type.


def purify_by_sliding_window(bulk, fractions):
    """Fit NNLS over each sample's neighbors in a gene's bulk order. Return genes by cell types by samples."""
    sample_count, type_count = fractions.shape
    width = WINDOW_SAMPLES_PER_TYPE * type_count
    result = np.empty((len(bulk), type_count, sample_count))
    for gene_index, values in enumerate(bulk):
        order = np.argsort(values)
        windows = np.lib.stride_tricks.sliding_window_view(order, width)
        fits = np.array([nnls(fractions[window], values[window])[0] for window in windows])
        window_indices = np.clip(np.arange(sample_count) - width // 2, 0, len(fits) - 1)
        result[gene_index][:, order] = fits[window_indices].T
    return result


def purify_by_bayesprism_em(bulk, reference):
    """Return genes by cell types by samples, in CPM: the EM mode of BayesPrism's model, not its sampled mean."""
    reference = (reference + 1e-2) / (reference + 1e-2).sum(axis=0)
    weights = np.ones((reference.shape[1], bulk.shape[1]))
    for _ in range(EM_ITERATION_COUNT):
        weights *= reference.T @ (bulk / (reference @ weights))
    assigned_reads = reference[:, :, None] * weights * (bulk / (reference @ weights))[:, None, :]
    return assigned_reads * 1e6 / assigned_reads.sum(axis=0)


def correlate_em_with_pybayesprism():
    """Yield, for each cell type, the correlation of the two estimates' logarithms on 3 samples and 1,500 genes."""
    from pybayesprism import extract
    from pybayesprism.prism import Prism

    simulation = simulate_graded_counts(seed=0, coupling=0, sample_count=3)
    bulk = simulation.tumors.tpm[:1500].round()
    reference = simulation.reference[:1500]
    cell_types = list(reference)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = Prism.new(reference.T, "GEP", cell_types, cell_types, None, bulk.T.astype(int), 1, 1)
        fit = model.run(update_gibbs=False)
    em_estimates = purify_by_bayesprism_em(bulk.to_numpy(), reference.to_numpy())
    for index, cell_type in enumerate(cell_types):
        reads = pd.DataFrame(np.asarray(extract.get_exp(fit, "type", cell_type)), columns=model.mixture.columns).T
        expected = reads * 1e6 / reads.sum()
        actual = pd.DataFrame(em_estimates[:, index], bulk.index).loc[expected.index]
        yield np.corrcoef(np.log1p(expected.to_numpy().ravel()), np.log1p(actual.to_numpy().ravel()))[0, 1]


def compute_unexplained_variance(truth, estimate):
    """Return 1 - r2 across samples, averaged over the genes of `truth`. A negative or undefined r counts as 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = truth.corrwith(estimate.loc[truth.index], axis=1).fillna(0)
    return 1 - (correlations.clip(lower=0) ** 2).mean()


def compare_methods(simulation):
    """Yield, for each cell type, each method's unexplained variance on the state genes that `purify` reports."""
    tumors = simulation.tumors
    fractions = deconvolve(tumors.tpm, simulation.signature).fractions
    blocks = list(purify(np.log2(1 + tumors.tpm), fractions).profiles())
    em_estimates = purify_by_bayesprism_em(tumors.tpm.to_numpy(), simulation.reference[fractions.columns].to_numpy())
    for index, cell_type in enumerate(fractions):
        purified = pd.concat(block for block_type, block in blocks if block_type == cell_type)
        reported_genes = purified.index.intersection(simulation.state_genes[cell_type])
        genes = reported_genes[:: 1 + len(reported_genes) // MAX_SCORED_GENE_COUNT]
        bulk = tumors.tpm.loc[genes]
        truth = tumors.profiles[cell_type].loc[genes, purified.columns]
        peer_estimates = {
            "bulk": bulk,
            "window": purify_by_sliding_window(bulk.to_numpy(), fractions.to_numpy())[:, index],
            "prism": em_estimates[tumors.tpm.index.get_indexer(genes), index],
        }
        row = {
            "type": cell_type,
            "reported": len(reported_genes) / len(simulation.state_genes[cell_type]),
            "ours": compute_unexplained_variance(truth, purified),
        }
        for peer, values in peer_estimates.items():
            row[peer] = compute_unexplained_variance(truth, pd.DataFrame(np.log2(1 + values), genes, bulk.columns))
        yield row


def main():
    print(f"EM against pybayesprism on 3 samples: r of at least {min(correlate_em_with_pybayesprism()):.4f}")
    simulators = {
        "log-normal": simulate_log_normal,
        "graded counts": simulate_graded_counts,
        "real cells": simulate_real_cells,
    }
    for name, simulate in simulators.items():
        for coupling in (0.85, 0):
            rows = pd.DataFrame(row for seed in (0, 1) for row in compare_methods(simulate(seed, coupling)))
            table = rows.groupby("type", sort=False).mean()
            table.loc["all but B cells"] = table[~table.index.str.startswith("B")].mean()
            table["ratio"] = table["ours"] / table[["bulk", "window", "prism"]].min(axis=1)
            print(f"\n{name}, coupling {coupling}\n{table.round(2)}", flush=True)
