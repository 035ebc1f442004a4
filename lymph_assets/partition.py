"""The unit that is planned, computed and stored: a cohort or a study."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class PartitionKind(StrEnum):
    """The value is also the name of the first column of a table of that kind."""

    COHORT = "cohort"
    STUDY = "study"


@dataclass(frozen=True, order=True)
class Partition:
    """A cohort and a study may have the same `name`."""

    kind: PartitionKind
    name: str

    @classmethod
    def for_cohort(cls, name: str) -> Self:
        return cls(PartitionKind.COHORT, name)

    @classmethod
    def for_study(cls, name: str) -> Self:
        return cls(PartitionKind.STUDY, name)

    @property
    def is_study(self) -> bool:
        return self.kind is PartitionKind.STUDY

    def __str__(self) -> str:
        return f"study {self.name}" if self.is_study else self.name
