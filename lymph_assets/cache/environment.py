"""The software versions that provenance records."""

import platform
import re
from functools import cache
from importlib import metadata

from lymph_assets.plugins import list_entry_points

DISTRIBUTION = "lymph-assets"


@cache
def get_environment() -> dict[str, str]:
    """Return the versions of Python, this package, its required dependencies and the installed plugins."""
    requirements = [line for line in metadata.requires(DISTRIBUTION) or [] if ";" not in line]
    names = [DISTRIBUTION, *(re.split(r"[^\w.-]", line)[0] for line in requirements)]
    names += [entry_point.dist.name for entry_point in list_entry_points() if entry_point.dist]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}
