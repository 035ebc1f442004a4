"""Timings, and accuracy over many seeds. `python -m benchmarks [NAME...]` runs them, and docs/ has the results.

Each module without a leading underscore is a benchmark with a `main` function. A peer that only `make benchmark`
installs is imported inside the function that uses it, so that the tests can import every module.
"""

import pkgutil


def list_benchmarks():
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))
