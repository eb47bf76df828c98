"""The one exception that users see."""


class EdgedError(Exception):
    """A failure that the user can put right. Its text is one line: the cause, then the remedy."""


def first_line(error: BaseException) -> str:
    """A library's exception, short enough to quote inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
