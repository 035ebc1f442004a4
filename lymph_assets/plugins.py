"""Discovery of installed plugins. Code is loaded only from installed packages, never from the data directory."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from lymph_assets.errors import InputError

ENTRY_POINT_GROUP = "lymph_assets.plugins"


def list_entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.value)


@cache
def load_plugin_modules() -> tuple[ModuleType, ...]:
    """Import the module of each entry point. Raise `InputError` if one fails to import or is not a module."""
    modules = []
    for entry_point in list_entry_points():
        plugin = f"The plugin {entry_point.name} ({entry_point.value})"
        try:
            module = entry_point.load()
        except Exception as error:
            raise InputError(
                f"{plugin} failed to import: {type(error).__name__}: {error}. Fix it or uninstall it."
            ) from error
        if not isinstance(module, ModuleType):
            raise InputError(f"{plugin} is not a module. Set its entry point to `{entry_point.module}`.")
        modules.append(module)
    return tuple(dict.fromkeys(modules))


def find_instances[Instance](module: ModuleType, instance_type: type[Instance]) -> list[Instance]:
    """Return the distinct module-level instances of `instance_type`, including those in a list or tuple."""
    instances: dict[int, Instance] = {}
    for value in vars(module).values():
        candidates = value if type(value) in (list, tuple) else [value]
        instances |= {id(item): item for item in candidates if isinstance(item, instance_type)}
    return list(instances.values())
