"""The failures that users are meant to see, each with its exit status."""


class TilepassError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_status = 1


class CheckFailed(TilepassError):
    """A comparison or a gate did not pass, or could not have failed."""

    exit_status = 1


class BadInput(TilepassError):
    """A file, a flag or a destination cannot be used."""

    exit_status = 2


class OutsideFailure(TilepassError):
    """The compiler, AI Hub, a download or an optional package is missing or failed."""

    exit_status = 3


def shortened(message: str, limit: int = 600) -> str:
    """Another program's message on one line. A long one loses its middle: causes come last."""
    text = " ".join(message.split())
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
