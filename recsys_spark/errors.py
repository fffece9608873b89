"""Failures that the user can fix, each with its exit status."""


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the fix; the commands exit with status 2."""
