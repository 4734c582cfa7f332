"""Numbers with their nouns, for messages."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun, such as "1 star" or "1,200 stars"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
