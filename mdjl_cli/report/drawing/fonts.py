"""Select installed fonts that have a figure's characters, and embed them in PDF files."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text

from mdjl_cli.formatting import format_examples
from mdjl_cli.report.presentation import get_output_state

LAYOUT_TABLES = ("GSUB", "GPOS", "GDEF", "MATH", "kern")
PLACEHOLDER_FAMILY = "Last Resort"  # Matplotlib's font of placeholder boxes, which maps every character


def prepare_texts(artist: Artist) -> None:
    """Disable mathtext in all texts of `artist`, and add fallback fonts for the glyphs that they lack.

    Logs one warning per command if no installed font has a character.
    """
    unsupported = []
    for text in artist.findobj(Text):
        content = text.get_text()
        if "$" in content and not content.startswith(r"$\mathdefault"):
            text.set_parse_math(False)
        if content.isascii():
            continue
        code_points = _read_code_points(font_manager.findfont(text.get_fontproperties()))
        missing = [char for char in content if ord(char) not in code_points and char.isprintable()]
        families = dict.fromkeys(map(_find_font_family, missing))
        text.set_fontfamily([*text.get_fontfamily(), *filter(None, families)])
        if None in families:
            unsupported.append(content)
    state = get_output_state()
    if unsupported and not state.has_font_warning:
        state.has_font_warning = True
        logging.getLogger(__name__).warning(
            "No installed font has all characters of %s, so PNG and PDF figures show placeholders. Install a "
            "font for that script (such as Noto Sans) and delete Matplotlib's font cache, or rename it with "
            "'labels={NAME:LABEL}'.",
            format_examples(dict.fromkeys(unsupported)),
        )


@contextmanager
def ignore_glyph_warnings() -> Iterator[None]:
    """Suppress Matplotlib's warning per missing glyph, which `prepare_texts` replaces."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield


@contextmanager
def omit_layout_tables() -> Iterator[None]:
    """Embed fonts in a PDF without `LAYOUT_TABLES`, whose subsetting takes half the time of saving it.

    A PDF stores positioned glyphs, so no viewer reads these tables. Matplotlib has no option for this, so
    the default of the fontTools options that it constructs is replaced within the block.
    """
    from fontTools import subset

    options_class = subset.Options
    subset.Options = lambda **options: options_class(
        **{"drop_tables": [*options_class().drop_tables, *LAYOUT_TABLES]} | options
    )
    try:
        yield
    finally:
        subset.Options = options_class


@cache
def _read_code_points(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _find_font_family(character: str) -> str | None:
    """Return an installed family whose regular font has `character`, preferring sans-serif families."""
    families = {entry.name for entry in font_manager.fontManager.ttflist if entry.weight in (400, "normal")}
    for family in sorted(families, key=lambda name: ("Sans" not in name, name)):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if not family.startswith(PLACEHOLDER_FAMILY) and font_manager.get_font(path).get_char_index(
            ord(character)
        ):
            return family
    return None
