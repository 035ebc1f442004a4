"""Run the benchmarks that the arguments name; by default, all of them."""

import os
import sys
from importlib import import_module

from benchmarks import list_benchmarks


def main(selected_names):
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    available_names = list_benchmarks()
    if unknown_names := [name for name in selected_names if name not in available_names]:
        sys.exit(f"Unknown benchmark: {', '.join(unknown_names)}. Expected one of: {', '.join(available_names)}.")
    for name in selected_names or available_names:
        module = import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {module.__doc__}", flush=True)
        module.main()


if __name__ == "__main__":
    main(sys.argv[1:])
