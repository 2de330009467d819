"""Readers of the formats, and names that each format could mistake for its own syntax."""

import csv
import io
from html.parser import HTMLParser

from markdown_it import MarkdownIt

NAMES = [
    "a_b&<c>",
    "=1+1",
    "[red]x[/] :smile:",
    "*a* | `b` [c](d) $e$ ~~f~~",
    '</td><script>alert("x")</script>',
    r"\input{x} 5% #1 ^{{ 7*7 }}",
    "-é, λ, 中",
]


class Page(HTMLParser):
    """The tags of some HTML, and the text of its table rows and list items."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.rows, self.items, self._open = [], [], [], [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th", "li"):
            self._open = self.items if tag == "li" else self.rows[-1]
            self._open.append("")

    def handle_endtag(self, tag):
        if tag in ("td", "th", "li"):
            self._open = None

    def handle_data(self, data):
        if self._open is not None:
            self._open[-1] += data


def from_markdown(text):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(text))


def from_csv(text):
    return list(csv.DictReader(io.StringIO(text)))
