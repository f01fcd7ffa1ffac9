"""Any string as the text that a trace can hold."""


def encode(text: object) -> bytes:
    """NULs and surrogates become the escapes that Python would print for them."""
    return str(text).replace("\0", "\\x00").encode("utf-8", "backslashreplace")
