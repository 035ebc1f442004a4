"""The state models that apply to a cohort: those in its `models` setting, and those discovered in its study."""

import os
from dataclasses import dataclass

import pandas as pd

from lymph_assets.analyses.inputs import Inputs, Relation
from lymph_assets.analyses.states.stored_model import load_discovered_model
from lymph_assets.errors import InputError
from lymph_assets.methods.states.model import StateModel
from lymph_assets.methods.withheld import Withheld
from lymph_assets.references.ecotyper import PUBLISHED_MODEL_DIRECTORY, read_state_model

PUBLISHED_MODEL_NAME = "lymphoma"


@dataclass(frozen=True)
class ModelSource:
    """The location of a state model. Exactly one of `entry` and `cohort` is set.

    Attributes
    ----------
    name
        The value of the `model` column.
    entry
        The element of the `models` setting: a directory, or the name of the published model.
    cohort
        The cohort in which the model was discovered.
    """

    name: str
    entry: str = ""
    cohort: str = ""

    @property
    def is_published(self) -> bool:
        return self.entry == PUBLISHED_MODEL_NAME

    @property
    def result_name(self) -> str:
        """The key in `AnalysisResult.withheld` if the model cannot be applied to bulk samples."""
        return f"{self.name} states and ecotypes"

    def load(self, inputs: Inputs, genes: pd.Index) -> StateModel:
        """Load the model, resolving its gene aliases against the measured `genes`. Raise `Withheld` if it is absent."""
        if self.is_published:
            return read_state_model(
                inputs.get_reference(PUBLISHED_MODEL_NAME) / PUBLISHED_MODEL_DIRECTORY, self.entry, genes
            )
        if not self.cohort:
            return read_state_model(inputs.get_directory(self.entry), self.entry, genes)
        if (model := load_discovered_model(inputs, self.cohort)) is None:
            raise Withheld(f"the cohort {self.cohort} discovered no states")
        return model


def format_model_name(cohort: str) -> str:
    """Return the name of the state model discovered in `cohort`."""
    return f"{cohort}/states"


def list_named_model_sources(inputs: Inputs) -> list[ModelSource]:
    """List the models in the `models` setting. Raise `InputError` if two would have the same name."""
    entries_by_name: dict[str, str] = {}
    for value in inputs.settings.models:
        entry = PUBLISHED_MODEL_NAME if value.lower() == PUBLISHED_MODEL_NAME else value
        name = os.path.basename(os.path.normpath(entry))  # noqa: PTH119 - `Path` would keep a `..`.
        if entries_by_name.setdefault(name, entry) != entry:
            raise InputError(
                f"cohort.yaml: two of the `models` would both be named {name} ({entries_by_name[name]} and {entry}). "
                "Rename one of the directories."
            )
    return [ModelSource(name, entry) for name, entry in entries_by_name.items()]


def list_model_sources(inputs: Inputs) -> list[ModelSource]:
    """List the named models, then those of the other cohorts in the study, then the cohort's own."""
    cohorts = list(inputs.get_related_cohorts(Relation.STATE_DISCOVERY))
    if inputs.settings.discover.states:
        cohorts.append(inputs.cohort)
    discovered = [ModelSource(format_model_name(cohort), cohort=cohort) for cohort in cohorts]
    return list_named_model_sources(inputs) + discovered
