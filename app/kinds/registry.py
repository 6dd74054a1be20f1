"""Every kind of model. A new kind is a line here."""

from importlib import import_module

from app.kinds.base import Kind

_PACKAGES: list[str] = [
    "elastic_net",
    #
    "pretrained_lasso",
    #
    "mpersonalized",
    #
    "gbev",
]

KINDS: dict[str, Kind] = {name: import_module(f"app.kinds.{name}").KIND for name in _PACKAGES}
