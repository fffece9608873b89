"""Makes text safe to show: without secrets, and without codes that a terminal would obey. Nothing stored uses this
for its identity, and no setting that a model needs passes through it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

HIDDEN = "***"
_USER_INFO = re.compile(r"(://[^/\s:@]*:)[^\s]*@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")
_JDBC = re.compile(r"(jdbc:\w+:)\S+")
_SECRET_NAME = r"(?:password|passwd|pwd|secret|token|credential|signature|(?:access|api|account|private)[._-]?key)"
_ASSIGNMENT = re.compile(rf"({_SECRET_NAME}[\w.-]*=)[^\s;&'\"]+", re.IGNORECASE)
_CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHORTEST_SECRET = 4  # hiding "," or "1" would only garble the message

_known_secrets: ContextVar[tuple[str, ...]] = ContextVar("known_secrets", default=())


@contextmanager
def hiding(secrets: Iterable[str]) -> Iterator[None]:
    """Within this, `for_display` also removes these values, wherever Spark or a reader quotes them."""
    worth_hiding = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
    token = _known_secrets.set(tuple(sorted(worth_hiding.union(_known_secrets.get()), key=len, reverse=True)))
    try:
        yield
    finally:
        _known_secrets.reset(token)


def without_credentials(text: str) -> str:
    """The text without the passwords and signatures that its URIs hold."""
    text = _USER_INFO.sub(rf"\1{HIDDEN}@", text)
    return _JDBC.sub(rf"\1{HIDDEN}", _QUERY.sub(rf"\1{HIDDEN}", text))


def for_display(text: str) -> str:
    for secret in _known_secrets.get():
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", HIDDEN, text, flags=re.IGNORECASE)
    text = _ASSIGNMENT.sub(rf"\1{HIDDEN}", without_credentials(text))
    return _CONTROL_CODES.sub(lambda code: code[0].encode("unicode_escape").decode(), text)
