"""Users' text, made safe to show."""


def printable(text: str, keep: str = "\n") -> str:
    """Paths and names come from users, and must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
