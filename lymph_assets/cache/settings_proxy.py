"""A proxy for `Settings` that reports which fields are read."""

from collections.abc import Callable
from operator import attrgetter
from typing import cast

from lymph_assets.settings import Settings
from lymph_assets.settings.section import Section


def create_settings_proxy(load_settings: Callable[[], Settings], on_read: Callable[[str], object]) -> Settings:
    """Return an object with the attributes of `Settings`.

    Reading a field calls `on_read` with its dotted path, and then `load_settings`. A section that is always present,
    such as `cells`, is proxied too, so that its fields are reported one by one.
    """
    return cast(Settings, _SectionProxy(Settings, "", load_settings, on_read))


class _SectionProxy:
    def __init__(
        self, model: type[Section], prefix: str, load_settings: Callable[[], Settings], on_read: Callable[[str], object]
    ) -> None:
        self._model = model
        self._prefix = prefix
        self._load_settings = load_settings
        self._on_read = on_read

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name not in self._model.model_fields:
            raise AttributeError(f"`{self._prefix}{name}` is not a setting.")
        path = self._prefix + name
        default = self._model.model_fields[name].default
        if isinstance(default, Section) and not self._prefix:
            return _SectionProxy(type(default), f"{path}.", self._load_settings, self._on_read)
        self._on_read(path)
        return attrgetter(path)(self._load_settings())
