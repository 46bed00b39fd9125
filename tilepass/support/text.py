"""Anyone's text, read whatever its encoding, and made safe to show."""

import json
import unicodedata

from tilepass.support.errors import BadInput


def printable(text: str) -> str:
    """Without line breaks, and without the control characters that would steer a terminal."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)


def decode(data: bytes, origin: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Other encodings are refused."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadInput(f"{origin} is a workbook or an archive, not text. Save it as CSV UTF-8.")
    encoding = json.detect_encoding(data)  # Goes by the mark, or by where the zero bytes fall.
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise BadInput(
            f"{origin} is not valid {encoding.upper()} (byte {error.start}): it has another "
            "encoding, or is cut short. Save it as UTF-8."
        ) from error
    if "\0" in text:
        raise BadInput(f"{origin} holds zero bytes, so it is not text. Save it as UTF-8.")
    return text
