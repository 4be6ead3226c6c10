"""The mypy plugin. Turn it on with `plugins = typedtensor.mypy_plugin` in mypy.ini."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy.plugin import Plugin


def plugin(version: str) -> "type[Plugin]":
    from typedtensor.mypy_plugin.hooks.plugin import TypedTensorPlugin  # late, so that `report` needs no mypy

    return TypedTensorPlugin
