"""Dicts by bit string, which a notebook shows as histograms."""

import heapq
from collections.abc import Callable, Mapping
from typing import Any

from ._markup import Column, Html, bar, counted, escaped, or_plain, shortened, table
from ._plain import PlainDict

_MOST_OUTCOMES = 32
_LONGEST_LABEL = 128
_BITS_BETWEEN_BREAKS = 32


class Counts(PlainDict):
    """A dict of how often each bit string came up."""

    __slots__ = ()

    @or_plain
    def _repr_html_(self) -> str:
        shots = sum(self.values())
        shown = _largest(self)
        notes = [f"{counted(shots, 'shot')}, {counted(len(self), 'outcome')}."]
        if len(shown) < len(self):
            notes.append(_left_out(len(self) - len(shown), counted(shots - sum(shown.values()), "shot")))
        return _histogram(
            dict(sorted(shown.items())) if len(shown) == len(self) else shown,
            {"count": "{:,}".format, "share": lambda count: _percent(count / shots)},
            notes,
        )


class Likeliest(PlainDict):
    """A dict of the likeliest bit strings with their probabilities."""

    __slots__ = ()

    @or_plain
    def _repr_html_(self) -> str:
        total, shown = sum(self.values()), _largest(self)
        notes = [f"{counted(len(self), 'outcome')}, with {_percent(total)} of the probability."]
        if len(shown) < len(self):
            notes.append(_left_out(len(self) - len(shown), _percent(total - sum(shown.values()))))
        return _histogram(shown, {"probability": "{:#.4g}".format}, notes)


def _largest(outcomes: Mapping[str, Any]) -> dict[str, Any]:
    return dict(heapq.nlargest(_MOST_OUTCOMES, outcomes.items(), key=lambda entry: entry[1]))


def _left_out(outcomes: int, weight: str) -> str:
    return f"The {_MOST_OUTCOMES} largest are shown. Left out: {counted(outcomes, 'outcome')} with {weight}."


def _percent(share: float) -> str:
    return f"{share:.1%}" if not 0 < share < 0.001 else f"{100 * share:.2g}%"


def _histogram(
    shown: Mapping[str, Any], figures: Mapping[str, Callable[[Any], str]], notes: list[str]
) -> str:
    if (longest := max(map(len, shown))) > _LONGEST_LABEL:
        notes.append(
            f"Only the first and the last {_LONGEST_LABEL // 2} of {longest:,} characters are shown."
        )
    largest = max(shown.values())
    rows = (
        [_label(bits), *(figure(value) for figure in figures.values()), bar(value / largest)]
        for bits, value in shown.items()
    )
    columns = [Column("outcome"), *(Column(title, "right") for title in figures), Column("")]
    return table(columns, rows, [" ".join(notes)])


def _label(bits: str) -> Html:
    """A long one can break, so that its bar stays on the screen."""
    bits = shortened(bits, _LONGEST_LABEL)
    parts = (bits[at : at + _BITS_BETWEEN_BREAKS] for at in range(0, len(bits), _BITS_BETWEEN_BREAKS))
    return Html(f"<samp>{'<wbr>'.join(map(escaped, parts))}</samp>")
