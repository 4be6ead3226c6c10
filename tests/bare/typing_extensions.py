"""The names that typedtensor imports from typing-extensions, for a machine where nothing can be installed.

`python -m tests.hardware` puts this folder on the path if the real package is missing.
"""

import sys
import types
import typing

_NO_DEFAULT = object()


def _type_variable(name, *constraints, default=_NO_DEFAULT, **options):
    variable = typing.TypeVar(name, *constraints, **options)

    def supply_default(generic, arguments):
        is_next = len(arguments) == generic.__parameters__.index(variable)
        return (*arguments, default) if is_next else arguments

    if default is not _NO_DEFAULT:
        variable.__typing_prepare_subst__ = supply_default  # typing calls this before it counts the arguments
    return variable


class _Alias:
    def __init__(self, name, value, *, type_params=()):
        self.__name__, self.__value__, self.__type_params__ = name, value, type_params

    def __getitem__(self, arguments):
        return types.GenericAlias(self, arguments)


TypeVar = typing.TypeVar if sys.version_info >= (3, 13) else _type_variable
TypeAliasType = getattr(typing, "TypeAliasType", _Alias)
TypeIs = getattr(typing, "TypeIs", typing.TypeGuard)
