"""The settings for B-cell receptor repertoires."""

from typing import Annotated

import pydantic

from lymph_assets.settings.section import Names, Section, wrap_in_list

_Several = pydantic.BeforeValidator(wrap_in_list)
_NotEmpty = pydantic.Field(min_length=1, max_length=100)


class DiagnosisTraining(Section):
    """Each list defaults to the paper's grid. An empty `c` or `trees` omits that model family."""

    label: str
    healthy: str | None = None
    confounders: Names = []
    top: Annotated[list[Annotated[int, pydantic.Field(ge=1, le=100)]], _Several, _NotEmpty] | None = None
    c: Annotated[list[Annotated[float, pydantic.Field(ge=1e-6, le=1e4)]], _Several] | None = None
    trees: Annotated[list[Annotated[int, pydantic.Field(ge=1, le=5000)]], _Several] | None = None
    depth: Annotated[list[Annotated[int, pydantic.Field(ge=1, le=100)]], _Several, _NotEmpty] | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**32)] = 42

    @pydantic.model_validator(mode="after")
    def _validate_grid(self) -> DiagnosisTraining:
        if self.c == [] and self.trees == []:
            raise ValueError("expected a value in `c` or in `trees`, or there is no model to fit")
        return self
