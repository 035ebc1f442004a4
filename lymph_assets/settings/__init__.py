"""The Pydantic models of `cohort.yaml`."""

from lymph_assets.settings.cohort import Endpoint, ScoreTraining, Settings, StateDiscovery, SubtypeDiscovery, Units
from lymph_assets.settings.reading import FILE_NAME, read_settings

__all__ = [
    "FILE_NAME",
    "Endpoint",
    "ScoreTraining",
    "Settings",
    "StateDiscovery",
    "SubtypeDiscovery",
    "Units",
    "read_settings",
]
