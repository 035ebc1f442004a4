"""A screen of 1,000 features on 1,000 simulated patients against a loop over lifelines, one thread each."""

import numpy as np
from lifelines import CoxPHFitter
from threadpoolctl import threadpool_limits

from benchmarks._harness import time_call
from lymph_assets.methods.survival.associations import associate
from lymph_assets.simulate.clinical import make_screen


def compute_lifelines_z(outcomes, features):
    fits = (CoxPHFitter().fit(outcomes.assign(x=values), "years", "event") for _, values in features.items())
    return np.array([(fit.params_ / fit.standard_errors_).item() for fit in fits])


def main():
    trial, features = make_screen(patient_count=1000, feature_count=1000, seed=0, prognostic=0.3)
    outcomes = trial[["years", "event"]]
    with threadpool_limits(1):
        seconds, table = time_call(lambda: associate(outcomes, features))
        peer_seconds, peer_z = time_call(lambda: compute_lifelines_z(outcomes, features), repeats=1)
        print(
            f"1,000 features: {seconds:.3f} s against {peer_seconds:.0f} s, {peer_seconds / seconds:.0f}x "
            f"(target 100x); maximum difference in z {np.abs(table['z'] - peer_z).max():.0e}"
        )
        trial, features = make_screen(patient_count=10_000, feature_count=1000, seed=1)
        seconds = time_call(lambda: associate(trial[["years", "event"]], features)).seconds
        print(f"10,000 patients: {seconds:.2f} s")
