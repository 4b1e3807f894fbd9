"""Text for a terminal."""


def printable(text: str) -> str:
    """Paths and names come from users, and must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
