"""The Dagster entry point, which `workspace.yaml` names. The data directory is ``LYMPH_DATA``, else ``./data``."""

from lymph_assets.defs.build import build_definitions

__all__ = ["build_definitions", "defs"]

defs = build_definitions()
