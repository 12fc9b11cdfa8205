"""Pictures of circuits: SVG in a notebook, and text where that cannot be shown."""

import itertools
import re
import textwrap
from typing import Any

from . import _native
from ._arguments import whole_number
from ._errors import Error
from ._markup import counted, escaped, or_plain
from ._plain import PlainStr

_WIDTH = 100
# In pixels. A picture that `draw` was asked for may be far longer than one that a cell's value brings.
_HEIGHT, _ASKED_HEIGHT = 1500, 20_000
_EDGE, _LINE, _CHARACTER, _WIRE = 16, 20, 8, 36
_FONT = 'font-family="\'DejaVu Sans Mono\',Menlo,Consolas,monospace" font-size="13"'

_SIZE = re.compile(r'width="(\d+)" height="(\d+)"')
_TOP = re.compile(r'(?: (?:y|y1|cy)="| d="M\d+ )(\d+)')
_WIRE_TOP = re.compile(r'<line class="wire"[^>]* y1="(\d+)"')


class Drawing(PlainStr):
    """A picture of a circuit in text, which a notebook shows as SVG."""

    _source: tuple[_native.Circuit, int]

    @or_plain
    def _repr_svg_(self) -> str:
        circuit, width = self._source
        return _framed(circuit.svg(width), "", _ASKED_HEIGHT, "print() gives the rest, as text.")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(_first_lines(self, _ASKED_HEIGHT // _LINE, "print() gives the rest."))


def draw(circuit: _native.Circuit, width: int) -> str:
    width = whole_number("width", width, 1)
    drawing = Drawing(circuit.draw(width))
    drawing._source = circuit, width
    return drawing


class DrawsItself:
    """A notebook shows it as its `repr` above a picture of its circuit, or above the reason for none."""

    def _drawn(self) -> _native.Circuit:
        raise NotImplementedError

    @or_plain
    def _repr_svg_(self) -> str:
        try:
            return _framed(self._drawn().svg(_WIDTH), repr(self), _HEIGHT, "draw() shows more.")
        except Error as error:
            return _page(repr(self), "", (0, 0), f"Not drawn: {error}.")

    @or_plain
    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """For a terminal, and for a notebook that is not trusted, where Jupyter shows no SVG."""
        try:
            picture = _first_lines(self._drawn().draw(_WIDTH), _HEIGHT // _LINE, "draw() shows more.")
        except Error as error:
            picture = f"Not drawn: {error}."
        return {"text/plain": f"{self!r}\n{picture}"}


def _first_lines(text: str, most: int, remedy: str) -> str:
    lines = text.splitlines()
    if len(lines) > most:
        lines[most:] = [f"Left out: {counted(len(lines) - most, 'line')}. {remedy}"]
    return "\n".join(lines)


def _framed(svg: str, title: str, most: int, remedy: str) -> str:
    """The picture under its title, cut off at the height `most`."""
    width, height = map(int, _SIZE.findall(svg.partition(">")[0])[0])
    if height <= most:
        return _page(title, svg, (width, height), "") if title else svg
    cut = _cut(svg, most)
    # Each line is one mark.
    marks = [line for line in svg.splitlines()[1:] if not (top := _TOP.search(line)) or int(top[1]) < cut]
    picture = "\n".join([f'<svg width="{width}" height="{cut}">', *marks])
    share = f"{cut / height:.0%}" if cut > height / 100 else f"{100 * cut / height:.1g}%"
    return _page(title, picture, (width, cut), f"Only the top {share} of the picture is shown. {remedy}")


def _cut(svg: str, most: int) -> int:
    """Below the last band of wires that fits, or if none does, below the last wire."""
    tops = (int(found[1]) for found in _WIRE_TOP.finditer(svg))
    pairs = list(itertools.takewhile(lambda pair: pair[0] < most, itertools.pairwise(tops)))
    ends = [top for top, below in pairs if below - top > _WIRE] or [top for top, _ in pairs]
    return ends[-1] + _WIRE // 2 if ends else most


def _page(title: str, picture: str, size: tuple[int, int], note: str) -> str:
    """It has the white ground of the picture, because an image cannot follow a notebook's theme."""
    above, below = (textwrap.wrap(text, _WIDTH - 4, max_lines=4, placeholder=" …") for text in (title, note))
    top = _EDGE // 2 + _LINE * len(above) if above else 0
    width = max(size[0], 2 * _EDGE + _CHARACTER * max(map(len, above + below)))
    height = top + size[1] + _LINE * len(below) + (_EDGE if below else 0)

    def lines(texts: list[str], start: int) -> str:
        return "".join(
            f'<text x="{_EDGE}" y="{start + _LINE * row}" {_FONT}>{escaped(text)}</text>\n'
            for row, text in enumerate(texts, 1)
        )

    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        f'<g transform="translate(0 {top})">{picture}</g>\n'
        f"{lines(above, _EDGE // 4)}{lines(below, top + size[1])}</svg>\n"
    )
