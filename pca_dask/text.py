"""Text for people to read."""


def printable(text: str, keep: str = "\n") -> str:
    """Paths and names come from users, and must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("es" if noun.endswith("s") else "s") * (count != 1)
