"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """Line breaks and control characters spelt out, so that none can act on a terminal or a file."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
