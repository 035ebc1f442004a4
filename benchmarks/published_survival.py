"""Steen et al.'s B-cell states against overall survival, as signed -log10 p, with the paper's values in parentheses."""

import lymph_assets
from benchmarks._harness import SHARED, create_temporary_data_directory, run_lymph
from lymph_assets_tests import steen_cohorts

QUERY = """
SELECT feature, fit, z FROM (
    SELECT *, cohort AS fit FROM survival_associations WHERE adjusted_for IS NULL
    UNION ALL BY NAME
    SELECT *, coalesce(adjusted_for, 'pooled') AS fit FROM pooled_survival
) WHERE endpoint = 'OS' AND source = 'clinical' AND subgroup IS NULL
"""


def main():
    with create_temporary_data_directory() as data_directory:
        steen_cohorts.write_cohorts(SHARED, data_directory)
        run_lymph(data_directory, "run")
        with lymph_assets.connect(data_directory.root) as connection:
            z_scores = connection.sql(QUERY).df().pivot(index="feature", columns="fit", values="z")
    expected = steen_cohorts.read_published_log_p(SHARED)
    actual = steen_cohorts.compute_signed_log_p(z_scores[expected.columns])
    print((actual.map("{:.2f}".format) + expected.map(" ({:.2f})".format)).to_string())
