"""Plain text as the macros of man(7). Each function returns whole lines."""

import re

ESCAPES = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"}


def escape(text: str) -> str:
    escaped = "".join(ESCAPES.get(character, character) for character in text)
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.M)


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def italic(text: str) -> str:
    return rf"\fI{escape(text)}\fR"


def prose(text: str) -> str:
    """What stands in backquotes is set in bold."""
    words = escape(" ".join(text.split()))
    return re.sub(r"`(.*?)`", r"\\fB\1\\fR", words) + "\n"


def heading(text: str) -> str:
    return f".SS {escape(text)}\n"


def paragraph(text: str) -> str:
    return f".PP\n{prose(text)}"


def item(tags: list[str], text: str) -> str:
    """The tags are in roff already."""
    return ".TP\n" + "\n.TQ\n".join(tags) + "\n" + prose(text)


def code(text: str) -> str:
    return f".PP\n.nf\n{escape(text)}\n.fi\n"
