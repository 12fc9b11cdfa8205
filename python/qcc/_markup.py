"""The HTML that notebooks show.

It sets no text colour and no background, so it follows the theme, and it reads well without its styles,
which some viewers remove.
"""

import functools
import html
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

_Shown = TypeVar("_Shown")

_LONGEST_TEXT = 2000
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_BAR_PIXELS = 200
_BAR_BLOCKS = 20
_BAR_COLOUR = "#4a86d0"


class Html(str):
    """Markup. Any other string is text, and is escaped."""


class Column(NamedTuple):
    title: str
    align: str = "left"


def or_plain(show: Callable[..., _Shown]) -> Callable[..., _Shown | None]:
    """A result may have been changed into anything. `None` makes a notebook show its `repr` instead."""

    @functools.wraps(show)
    def guarded(*args: Any, **named: Any) -> _Shown | None:
        try:
            return show(*args, **named)
        except Exception:
            return None

    return guarded


def escaped(text: str) -> str:
    if isinstance(text, Html):
        return text
    return html.escape(_UNPRINTABLE.sub("\ufffd", shortened(text, _LONGEST_TEXT)))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def prose(text: str) -> Html:
    """One of qcc's messages, with what it quotes in backticks as code."""
    return Html(re.sub("`([^`]+)`", r"<code>\1</code>", escaped(text)))


def bold(text: str) -> Html:
    return Html(f"<b>{escaped(text)}</b>")


def bar(share: float) -> Html:
    """The blocks have the bar's own colour, so they show only where the style is removed."""
    share = min(max(share, 0.0), 1.0)
    pixels = max(round(share * _BAR_PIXELS), int(share > 0))
    blocks = "█" * round(share * _BAR_BLOCKS) or "▏" * (share > 0)
    style = f"width:{pixels}px;height:14px;overflow:hidden;color:{_BAR_COLOUR};background-color:{_BAR_COLOUR}"
    return Html(f'<div align="left" style="{style}">{blocks}</div>')


def table(columns: Sequence[Column], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> str:
    """A table without the columns that are empty, and a paragraph for each note."""
    listed = list(rows)
    kept = [place for place in range(len(columns)) if any(row[place] for row in listed)]

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(_cell(tag, cells[place], columns[place].align) for place in kept) + "</tr>\n"

    head = line("th", [column.title for column in columns])
    body = "".join(line("td", row) for row in listed)
    paragraphs = "".join(f"<p>{escaped(note)}</p>\n" for note in notes)
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">\n'
        f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody>\n</table>\n{paragraphs}</div>"
    )


def _cell(tag: str, text: str, align: str) -> str:
    return f'<{tag} align="{align}" style="text-align:{align};padding:0.25em 0.6em">{escaped(text)}</{tag}>'
