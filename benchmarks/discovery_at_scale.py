"""Input files to ecotypes at the paper's size: 522 simulated tumors, 20,000 genes, 13 types with 4 states each."""

import lymph_assets
from benchmarks._harness import create_temporary_data_directory, run_lymph
from benchmarks._simulations import simulate_thirteen_types
from benchmarks.discovery import DISCOVERY_SETTINGS, compute_adjusted_rand_of_called, write_cohort


def main():
    signature, tumors = simulate_thirteen_types(seed=0)
    with create_temporary_data_directory() as data_directory:
        write_cohort(data_directory.get_cohort_path("large"), tumors, signature, DISCOVERY_SETTINGS)
        print(run_lymph(data_directory, "run"))
        with lymph_assets.connect(data_directory.root) as connection:
            all_calls = connection.sql("FROM all_calls WHERE source = 'large/states'").df()
    true_labels = tumors.states.assign(ecotype=tumors.ecotypes)
    calls = all_calls.pivot(index="sample", columns="feature", values="label")
    calls = calls.reindex(columns=true_labels.columns).astype(object)
    for feature, truth in true_labels.items():
        label = f"{feature} ({tumors.fractions[feature].mean():.0%})" if feature in tumors.fractions else feature
        print(
            f"{label}: {calls[feature].nunique()} discovered; {calls[feature].count() / len(truth):.0%} of tumors "
            f"called, with adjusted Rand {compute_adjusted_rand_of_called(calls[feature], truth):.2f}"
        )
