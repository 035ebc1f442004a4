"""The settings for Visium sections and imaged cells."""

import re
from typing import Annotated

import pydantic

from lymph_assets.settings.section import Names, Section, Seed

# A minus sign ends a marker only before a separator, since `PD-1` contains one.
_TERM = re.compile(r"[\s,/]*([^,/+]+?)\s*(\+|-(?=$|[\s,/]))[\s,/]*")


def parse_marker_rule(rule: str) -> dict[str, bool]:
    """Parse a rule such as `CD4+ FOXP3-` into whether each marker must be positive."""
    if not rule.strip() or _TERM.sub("", rule):
        raise ValueError("expected markers that each end in + or -, such as `CD4+ FOXP3-`")
    return {marker: sign == "+" for marker, sign in _TERM.findall(rule)}


def _validate_marker_rule(rule: str) -> str:
    parse_marker_rule(rule)
    return rule


class ImagingColumns(Section):
    """The columns of the cell tables, if their headers are not recognized."""

    x: str | None = None
    y: str | None = None
    phenotype: str | None = None
    sample: str | None = None
    region: Names = []


class SpaceSettings(Section):
    columns: ImagingColumns = ImagingColumns()
    phenotypes: dict[str, Annotated[str, pydantic.AfterValidator(_validate_marker_rule)]] = {}
    longest_edge: Annotated[float, pydantic.Field(gt=0)] | None = None
    region_clusters: Annotated[int, pydantic.Field(ge=2, le=50)] | None = None
    min_genes: Annotated[int, pydantic.Field(ge=1)] = 200
    permutations: Annotated[int, pydantic.Field(ge=100, le=10_000)] = 1000
    seed: Seed = 0
