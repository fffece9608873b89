"""Arithmetic on whole dataclasses, field by field. A field is an array, a number, None or another such dataclass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

T = TypeVar("T")


def each_field(operation: Callable[..., Any], first: T, *others: T) -> T:
    """A value like `first`, whose every array or number is operation(first's, *others')."""
    if first is None:
        return first
    if not is_dataclass(first) or isinstance(first, type):
        result: T = operation(first, *others)
        return result
    names = [field.name for field in fields(first)]
    return replace(
        first, **{name: each_field(operation, *(getattr(value, name) for value in (first, *others))) for name in names}
    )


def leaves(value: Any) -> Iterator[Any]:
    """The arrays and numbers, in the order in which `each_field` meets them."""
    if is_dataclass(value):
        for field in fields(value):
            yield from leaves(getattr(value, field.name))
    elif value is not None:
        yield value


def total(values: Iterable[T]) -> T:
    return reduce(partial(each_field, add), values)
