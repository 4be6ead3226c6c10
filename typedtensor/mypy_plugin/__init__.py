"""The mypy plugin. Turn it on with `plugins = typedtensor.mypy_plugin` in mypy.ini."""

from mypy.plugin import Plugin


def plugin(version: str) -> type[Plugin]:
    return Plugin
