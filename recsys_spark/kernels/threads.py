"""How many threads the arithmetic gets."""

from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  it has a BLAS of its own, which must be loaded to be limited
from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """BLAS would start a thread for each core of the host. Where cores are busy or rationed, that is far slower."""
    return _thread_pools().limit(limits=1)
