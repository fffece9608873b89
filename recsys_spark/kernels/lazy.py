"""An attribute that is worked out when it is first read."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class lazy(cached_property[T]):
    """In Python 3.11, which Spark 3.5 needs, `cached_property` has one lock for all instances."""

    if not TYPE_CHECKING:  # the inherited signature keeps the attribute's type

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
