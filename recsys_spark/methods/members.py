"""The members of a hybrid: those that the settings name, or the usual ones that the data allows."""

from collections.abc import Iterable, Mapping

from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.methods import popular_by_content
from recsys_spark.methods.method import Method
from recsys_spark.methods.registry import method_named


def member_weights(model: FittedModel, usual: Mapping[str, float]) -> dict[str, float]:
    """The model must have its features."""
    settings = model.settings.hybrid
    if settings.methods:
        weights = dict.fromkeys(map(str, settings.methods), 1.0)
    else:
        weights = {name: weight for name, weight in usual.items() if method_named(name).suits(model)}
    return dict(zip(weights, settings.weights, strict=True)) if isinstance(settings.weights, tuple) else weights


def list_member(model: FittedModel, name: str) -> Method:
    """Unless the settings name it, `content` ranks among popular items: by predicted rating it finds obscure ones."""
    return popular_by_content.METHOD if name == "content" and not model.settings.hybrid.methods else method_named(name)


def needs_of(model: FittedModel, members: Iterable[Method]) -> Needs:
    for member in members:
        yield from member.needs(model)
