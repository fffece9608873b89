"""Keeps the secrets that URIs and reader options can carry out of logs, manifests and reports."""

import re
from typing import Any

_USER_INFO = re.compile(r"(://[^/\s:@]*:)[^\s]*@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")
_SECRET_NAME = (
    r"[\w.-]*(?:password|passwd|pwd|secret|token|credential|signature|(?:access|api|account|private)[._-]?key)[\w.-]*"
)
_ASSIGNMENT = re.compile(rf"({_SECRET_NAME}=)[^\s;&'\"]+", re.IGNORECASE)


def redact(value: Any) -> Any:
    """Text, or JSON-like data, without its secrets."""
    if isinstance(value, str):
        return _ASSIGNMENT.sub(r"\1***", _QUERY.sub(r"\1***", _USER_INFO.sub(r"\1***@", value)))
    if isinstance(value, dict):
        return {k: "***" if re.fullmatch(_SECRET_NAME, str(k), re.IGNORECASE) else redact(v) for k, v in value.items()}
    return [redact(entry) for entry in value] if isinstance(value, list | tuple) else value
