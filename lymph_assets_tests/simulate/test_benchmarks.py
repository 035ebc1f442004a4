"""The benchmarks take too long to run in the tests, so these check that they load."""

import sys
from importlib import import_module

import pytest

from benchmarks import list_benchmarks
from benchmarks.__main__ import main

# `make benchmark` installs these, and `make install` does not.
PEER_PACKAGES = ("ecotyper", "igraph", "pybayesprism")


@pytest.mark.parametrize("name", list_benchmarks())
def test_benchmark_imports_without_peer_packages(name, monkeypatch):
    for package in PEER_PACKAGES:
        monkeypatch.setitem(sys.modules, package, None)
    module = import_module(f"benchmarks.{name}")
    assert callable(module.main)
    assert module.__doc__


def test_unknown_benchmark_is_rejected_before_any_runs(capsys):
    with pytest.raises(SystemExit, match=r"Unknown benchmark: fraction\. Expected one of: .*fractions"):
        main(["flow", "fraction"])
    assert capsys.readouterr().out == ""
