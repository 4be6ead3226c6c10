"""The mypy plugin. Turn it on with `plugins = typedtensor.mypy_plugin` in mypy.ini."""

from mypy.plugin import Plugin

from typedtensor.mypy_plugin.hooks.plugin import TypedTensorPlugin


def plugin(version: str) -> type[Plugin]:
    return TypedTensorPlugin
