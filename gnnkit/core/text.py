"""Text for messages: users' words made safe to print, and counts with their nouns."""


def printable(text: str) -> str:
    """Line breaks and control characters spelt out, so that none can act on a terminal or a file."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
