"""Panels in matplotlib figures, the user's or our own.

Nothing here imports pyplot or writes `rcParams`, even for a moment: other threads share them. So a figure of our own
gets its look artist by artist, and its SVG from a renderer that needs no setting to keep text as text.
"""

import re
from cmath import rect
from collections.abc import Iterable, Sequence
from io import BytesIO, StringIO
from math import radians
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Bbox, offset_copy

from doable.core.errors import DoableError
from doable.core.names import counted, listing
from doable.render import canvas
from doable.render.chart import Chart, make_literal
from doable.render.lettering import BOLD_WIDENING, FONT, Speller, for_installed_fonts, for_svg, text_width
from doable.render.panels import Drawing, Panel, Plot, arrange
from doable.render.style import GREY, INK, PALE, WHITE
from doable.render.svg import text_element

_DPI = 72  # so that a point is a pixel, as in the SVG
_PNG_ZOOM = 2  # sharp on a dense screen
_MOST_PIXELS, _LONGEST_SIDE = 40e6, 30_000  # 160 MB as RGBA, and a side that image viewers still open
_ALIGNMENTS: dict[float, str] = {0: "left", 0.5: "center", 1: "right"}
_CODES = {"M": Outline.MOVETO, "L": Outline.LINETO, "C": Outline.CURVE4}
_TITLE_SIZE, _LABEL_SIZE, _SMALL_SIZE = 13, 12, 11
_PATH_DATA = re.compile(r'(?<=<path d=")[^"]*')


def listed_axes(ax: object) -> list[Axes]:
    """List the Axes of an `ax` argument: one, a sequence, or the grid that `subplots` gives."""
    if isinstance(ax, Axes):
        return [ax]
    if isinstance(ax, str) or not isinstance(ax, Iterable):
        raise DoableError(f"ax takes a matplotlib Axes, or a sequence of them, not a {type(ax).__name__}")
    axes = [single for member in ax for single in listed_axes(member)]
    if not axes:
        raise DoableError("ax is empty; give a matplotlib Axes for each part of the picture")
    return axes


def draw_into(axes: Sequence[Axes], panels: Sequence[Panel]) -> None:
    """Draw each panel into one of the user's Axes, in the user's style."""
    if len(axes) != len(panels):
        raise DoableError(
            f"this picture has {counted(len(panels), 'part')} ({listing(panel.name for panel in panels)}), "
            f"but ax has {len(axes)} Axes; give one for each part"
        )
    if len(set(axes)) < len(axes):
        raise DoableError("ax has the same Axes twice; give a different one for each part")
    for ax, panel in zip(axes, panels, strict=True):
        if isinstance(panel, Drawing):
            _copy_canvas(panel.canvas(for_installed_fonts), ax)
        else:
            chart = Chart(ax, for_installed_fonts, matplotlib.rcParams["text.color"])
            panel.paint(chart)
            chart.legend(fontsize="small")


def write_png(panels: Sequence[Panel], across: bool, file: Path) -> None:
    """Write panels as a PNG file."""
    figure = _figure(panels, across)
    width, height = figure.bbox.size
    zoom = min(_PNG_ZOOM, (_MOST_PIXELS / width / height) ** 0.5, _LONGEST_SIDE / max(width, height))
    figure.set_dpi(_DPI * zoom)
    FigureCanvasAgg(figure).print_png(file)  # type: ignore[no-untyped-call]


def write_pdf(panels: Sequence[Panel], across: bool, file: Path) -> None:
    """Write panels as a PDF file."""
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    content = BytesIO()  # on a full disk, matplotlib would hide the OSError behind an error of its clean-up
    FigureCanvasPdf(_figure(panels, across)).print_pdf(content, metadata={"CreationDate": None})  # type: ignore[no-untyped-call]
    file.write_bytes(content.getvalue())


def svg_content(plot: Plot) -> tuple[str, complex]:
    """Give a plot's SVG elements, with its top left corner at the origin, and its size."""
    figure = _blank_figure()
    placed = _add_panel(figure, plot, for_svg, _InlineSVG(0))
    _position(figure, [placed], [0], placed.size)
    renderer = _InlineSVG(placed.size)
    placed.ax.draw(renderer)
    return renderer.content(), placed.size


class _Placed(NamedTuple):
    """An Axes with its `inner` box, and the `outer` one that also holds its labels and legend, in points."""

    ax: Axes
    inner: Bbox
    outer: Bbox

    @property
    def size(self) -> complex:
        return complex(self.outer.width, self.outer.height)


def _blank_figure() -> Figure:
    return Figure((1, 1), _DPI, facecolor=WHITE, edgecolor=WHITE, frameon=True, layout="none")  # type: ignore[arg-type]


def _figure(panels: Sequence[Panel], across: bool) -> Figure:
    """Make a figure that just holds some panels."""
    figure, ruler = _blank_figure(), RendererAgg(1, 1, _DPI)  # type: ignore[no-untyped-call]
    placed = [_add_panel(figure, panel, for_installed_fonts, ruler) for panel in panels]
    _position(figure, placed, *arrange([panel.size for panel in placed], across))
    return figure


def _add_panel(figure: Figure, panel: Panel, spell: Speller, ruler: RendererBase) -> _Placed:
    """Draw a panel at its natural size on a figure of one square inch, and measure it."""
    ax = figure.add_axes((0, 0, 1, 1))
    if isinstance(panel, Drawing):
        size = _copy_canvas(panel.canvas(spell), ax)
        box = Bbox.from_bounds(0, 0, size.real, size.imag)
        return _Placed(ax, box, box)
    ax.set_position((0, 0, panel.size.real / _DPI, panel.size.imag / _DPI))
    _style_frame(ax)
    chart = Chart(ax, spell, INK)
    panel.paint(chart)
    _style_labels(ax)
    _add_legend_below(chart, panel.size.real)
    return _Placed(ax, ax.bbox.frozen(), ax.get_tightbbox(ruler) or ax.bbox.frozen())


def _position(figure: Figure, panels: Sequence[_Placed], corners: Sequence[complex], size: complex) -> None:
    """Give a figure its size, and move the top left of each panel's outer box to its corner."""
    figure.set_size_inches(size.real / _DPI, size.imag / _DPI)
    for (ax, inner, outer), corner in zip(panels, corners, strict=True):
        moved = inner.translated(corner.real - outer.x0, size.imag - corner.imag - outer.y1)
        ax.set_position(moved.transformed(figure.transFigure.inverted()))


def _style_text(text: Text, size: float, colour: str, weight: str = "normal") -> None:
    font = FontProperties(family=[FONT], size=size, weight=weight, style="normal", variant="normal", stretch="normal")
    text.set(fontproperties=font, color=colour)
    make_literal(text)


def _style_frame(ax: Axes) -> None:
    """Give an empty plot the look of the report, whatever the user's `rcParams` say."""
    ax.set(facecolor=WHITE, axisbelow=True, xmargin=0.05, ymargin=0.05)
    ax.minorticks_off()
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.spines["bottom"].set(visible=True, color=GREY, linewidth=1)
    ax.tick_params(direction="out", length=4, width=1, color=GREY, pad=4, left=False, right=False, top=False)
    ax.tick_params(bottom=True, labelbottom=True, labelleft=True, labeltop=False, labelright=False)
    ax.xaxis.grid(False)
    ax.yaxis.grid(True, color=PALE, linewidth=0.7, linestyle="-", alpha=1, solid_capstyle="butt")
    for axis in ax.xaxis, ax.yaxis:
        make_literal(axis.get_major_ticks(1)[0].label1)  # further ticks copy the first


def _style_labels(ax: Axes) -> None:
    """Give the text of a finished plot the look of the report."""
    for axis in ax.xaxis, ax.yaxis:
        if axis.isDefault_majfmt:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value + 0.0:,.12g}"))
        if axis.isDefault_majloc:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            if axis is ax.xaxis and max(len(label.get_text()) for label in axis.get_ticklabels()) > 6:
                axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))  # long numbers would run together
        for label in axis.get_ticklabels():
            _style_text(label, _LABEL_SIZE, INK)
        axis.labelpad = 6
        _style_text(axis.label, _LABEL_SIZE, GREY)
        _style_text(axis.get_offset_text(), _LABEL_SIZE, GREY)
    for note in ax.texts:
        _style_text(note, _SMALL_SIZE, INK)
    title = "".join(ax.get_title(side) for side in ("left", "center", "right"))  # the user's style chose the side
    ax.set_title("")
    _style_text(ax.set_title(title, loc="left", y=1, pad=10), _TITLE_SIZE, INK, "bold")


def _add_legend_below(chart: Chart, width: float) -> None:
    ax = chart.ax
    entry_width = 40 + max((text_width(label, _SMALL_SIZE) for label in chart.key), default=0)
    drop = chart.depth + (42 if ax.get_xlabel() else 24)  # points, to clear the tick labels and the axis's name
    legend = chart.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.get_figure(root=True), y=-drop, units="points"),
        ncols=max(int((width + 60) // entry_width), 1),
        fontsize=_SMALL_SIZE,
        frameon=False,
        numpoints=1,
        handlelength=2.4,
        columnspacing=1.2,
    )
    for label in legend.get_texts() if legend else ():
        _style_text(label, _SMALL_SIZE, GREY)


def _copy_canvas(drawn: canvas.Canvas, ax: Axes) -> complex:
    """Fill an Axes with a diagram, as patches and texts whose data coordinates are the canvas's. Give its size."""
    top_left, bottom_right = drawn.bounds()
    top_left, bottom_right = top_left - (1 + 1j), bottom_right + (1 + 1j)  # room for the outlines
    ax.set(xlim=(top_left.real, bottom_right.real), ylim=(bottom_right.imag, top_left.imag), aspect="equal")
    ax.set_axis_off()
    zoom = _Zoom()
    ax.add_artist(zoom)
    for item in drawn.items:
        artist = _text(item) if isinstance(item, canvas.Text) else _patch(item)
        ax.add_artist(artist)
        artist.set(zorder=2, clip_on=False, in_layout=False)  # equal zorders keep the canvas's order
        zoom.natural_sizes[artist] = item.size if isinstance(item, canvas.Text) else item.pen.width
    return bottom_right - top_left


def _text(item: canvas.Text) -> Text:
    text = Text(item.at.real, item.at.imag, item.text)
    text.set(horizontalalignment=_ALIGNMENTS[item.align])
    _style_text(text, item.size, item.colour, "bold" if item.bold else "normal")
    return text


def _patch(shape: canvas.Shape) -> PathPatch:
    pen = shape.pen
    dash_unit = pen.width if matplotlib.rcParams["lines.scale_dashes"] else 1
    return PathPatch(
        Outline([(point.real, point.imag) for point in shape.points], [_CODES[code] for code in shape.codes]),
        edgecolor=pen.colour or "none",
        facecolor=pen.fill or "none",
        linewidth=pen.width,
        linestyle=(0, tuple(length / dash_unit for length in pen.dash)) if pen.dash else "-",
        alpha=pen.opacity,
        capstyle="round",
        joinstyle="round",
        snap=False,
    )


class _Zoom(Artist):
    """Keeps a diagram's text and lines in proportion to its shapes, however large its Axes turns out to be.

    matplotlib sizes them in points. This artist is drawn before them, when the layout is settled, and resizes them.
    """

    zorder = 0

    def __init__(self) -> None:
        super().__init__()
        self.natural_sizes: dict[Text | PathPatch, float] = {}
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (1, 0)])
        points_per_unit = abs(right - left) / renderer.points_to_pixels(1)
        for artist, size in self.natural_sizes.items():
            if isinstance(artist, Text):
                artist.set_fontsize(size * points_per_unit)
            else:
                artist.set_linewidth(size * points_per_unit)


def _compact(path_data: re.Match[str]) -> str:
    """Round a path to tenths of a pixel, which halves the size of a scatter plot."""
    return " ".join(word if word.isalpha() else f"{float(word):.1f}" for word in path_data[0].split())


class _InlineSVG(RendererSVG):
    """matplotlib's SVG renderer, made to write text as text and to use no ids, which are random and can clash.

    Markers are written out in place. Nothing is clipped, so a plot must keep its artists within its limits.
    """

    draw_markers = RendererBase.draw_markers
    draw_path_collection = RendererBase.draw_path_collection

    def __init__(self, size: complex) -> None:
        self._stream = StringIO()
        super().__init__(size.real, size.imag, self._stream)  # type: ignore[no-untyped-call]
        self._header_length = self._stream.tell()

    def content(self) -> str:
        """Give the elements that have been drawn, without the header of a file."""
        return _PATH_DATA.sub(_compact, self._stream.getvalue()[self._header_length :])

    def open_group(self, s: str, gid: str | None = None) -> None:
        pass

    def close_group(self, s: str) -> None:
        pass

    def draw_path(self, gc: GraphicsContextBase, *arguments: Any, **keywords: Any) -> None:
        gc.set_clip_rectangle(None)
        gc.set_clip_path(None)
        super().draw_path(gc, *arguments, **keywords)  # type: ignore[no-untyped-call]

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: object) -> tuple[float, float, float]:
        """Measure text without looking for its glyphs, which are the viewer's to find."""
        size = prop.get_size_in_points()
        return text_width(s, size) * (BOLD_WIDENING if prop.get_weight() == "bold" else 1), size, 0.22 * size

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: object = False,
        mtext: Text | None = None,
    ) -> None:
        """Write a line that starts at (x, y), anchored so that it stays aligned in a narrower font."""
        alignment = mtext.get_horizontalalignment() if mtext else "left"
        align = next(share for share, name in _ALIGNMENTS.items() if name == alignment)
        width, _, _ = self.get_text_width_height_descent(s, prop, ismath)
        at = complex(x, y) + rect(align * width, -radians(angle))
        line = canvas.Text(at, s, align, prop.get_size_in_points(), to_hex(gc.get_rgb()), prop.get_weight() == "bold")
        self._stream.write(text_element(line, degrees=angle))
