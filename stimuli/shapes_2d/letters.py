"""Characters of a font."""

import string
import unicodedata
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from ...core.errors import UserError
from ...core.files import hash_file, parse_portable_path
from ...core.messages import join_words
from ..rotated.design import ParityDesign, RotationDesign
from ..rotated.shapes import BACKGROUNDS, Shapes
from .design import DEFAULT_FONT
from .shape import Shape2D, centre_shape, make_symmetry_error, measure_foreground
from .similarity import MIN_ROTATION, OUTLINE_SIZE, Outline

PLAIN_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf")
PRACTICE_CHARACTERS = "4FGJR2571P"  # Practice uses the first of these that the test does not.
MAX_PRACTICE_CHARACTERS = 3
# A rotated or mirrored character may be confused with these.
FAMILIAR_CHARACTERS = string.ascii_letters + string.digits
# Higher than for other shapes: B, E and 3 differ slightly from their mirror images, but readers do not know how.
MIN_MIRROR_DIFFERENCE = 0.05


def make_letter_shapes(design: RotationDesign | ParityDesign, study: Path, _: np.random.Generator) -> Shapes:
    """Return the shapes of `design.characters`. Raise `UserError` if one is missing, achiral or ambiguous."""
    path = _find_font(design.font, study)
    background = BACKGROUNDS[design.ground]
    font = _Font(path, design.size, background)
    test_characters = list(dict.fromkeys("".join(unicodedata.normalize("NFC", design.characters).split())))
    if not test_characters:
        raise UserError('The bank has no characters. Give some, as in characters = "FGR".')
    if missing := [_format_character(character) for character in test_characters if not font.has_glyph(character)]:
        raise UserError(f"The font {design.font} has no {join_words(missing, 'or')}. Change characters, or font.")
    candidates = [
        character for character in PRACTICE_CHARACTERS if character not in test_characters and font.has_glyph(character)
    ]
    checker = _GlyphChecker(path, [*test_characters, *candidates], is_shown_alone=isinstance(design, ParityDesign))
    if achiral := [_format_character(character) for character in test_characters if not checker.is_chiral(character)]:
        raise make_symmetry_error(
            f"The character {achiral[0]}" if len(achiral) == 1 else f"Each of {join_words(achiral)}"
        )
    if confusions := [text for character in test_characters if (text := checker.find_confusion(character))]:
        raise UserError(f"Shown alone, these have no unique response or angle: {'; '.join(confusions)}. Remove them.")
    practice = [
        character for character in candidates if checker.is_chiral(character) and not checker.find_confusion(character)
    ][:MAX_PRACTICE_CHARACTERS]
    glyphs = {character: font.draw(character) for character in [*test_characters, *practice]}
    radius = max(measure_foreground(image)[2] for image in glyphs.values())  # One scale preserves their relative sizes.
    shapes = [
        Shape2D(
            _format_character(character), centre_shape(image, design.size, radius), checker.find_symmetries(character)
        )
        for character, image in glyphs.items()
    ]
    is_study_font = path == study / parse_portable_path(design.font) and path.is_relative_to(study)
    sources = {path.relative_to(study).as_posix(): hash_file(path)} if is_study_font else {}
    return Shapes(shapes[: len(test_characters)], shapes[len(test_characters) :], (background,) * 3, sources=sources)


class _GlyphChecker:
    """Checks each character in its font and in a plain one, since a mirrored serif A is still read as an A."""

    def __init__(self, path: Path, characters: list[str], is_shown_alone: bool) -> None:
        self._familiar_characters = list(dict.fromkeys([*FAMILIAR_CHARACTERS, *characters])) if is_shown_alone else []
        self._outlines = [
            {
                character: font.compute_outline(character)
                for character in {*characters, *self._familiar_characters}
                if font.has_glyph(character)
            }
            for font in (_Font(font_path, OUTLINE_SIZE, 255) for font_path in dict.fromkeys([path, PLAIN_FONT]))
        ]

    def is_chiral(self, character: str) -> bool:
        return all(
            font[character].mirror_difference >= MIN_MIRROR_DIFFERENCE for font in self._outlines if character in font
        )

    def find_symmetries(self, character: str) -> list[float]:
        return sorted({angle for font in self._outlines if character in font for angle in font[character].symmetries})

    def find_confusion(self, character: str) -> str:
        """Describe the first other character that `character` becomes when mirrored (b, d) or rotated (6, 9)."""
        for font, other in product(self._outlines, self._familiar_characters):
            if other.casefold() == character.casefold() or not {character, other} <= font.keys():
                continue
            if font[character].mirrored.is_same_shape(font[other]):
                return f"{_format_character(character)}, mirrored, can be {_format_character(other)}"
            if font[character].is_same_shape(font[other], MIN_ROTATION):
                return f"{_format_character(character)}, rotated, is {_format_character(other)}"
        return ""


class _Font:
    def __init__(self, path: Path, size: int, background: int) -> None:
        try:
            self._face = FT2Font(str(path))
            self._font = ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
        except OSError, RuntimeError:
            raise UserError(f"{path} cannot be read as a font. Give a .ttf or .otf file.") from None
        self._background = background

    def has_glyph(self, character: str) -> bool:
        return bool(self._face.get_char_index(ord(character))) and self._font.getmask(character).getbbox() is not None

    def draw(self, character: str) -> Image.Image:
        left, top, right, bottom = map(int, self._font.getbbox(character))
        image = Image.new("L", (right - left + 8, bottom - top + 8), self._background)
        ImageDraw.Draw(image).text((4 - left, 4 - top), character, 255 - self._background, self._font)
        return image

    def compute_outline(self, character: str) -> Outline:
        return Outline.from_image(np.asarray(centre_shape(self.draw(character), OUTLINE_SIZE)))


def _find_font(name: str, study: Path) -> Path:
    if name == DEFAULT_FONT:  # matplotlib's copy makes the bank identical on every computer.
        return PLAIN_FONT.with_name("DejaVuSans.ttf")
    if (study / parse_portable_path(name)).is_file():
        return study / parse_portable_path(name)
    from matplotlib.font_manager import FontProperties, findfont

    try:
        return Path(findfont(FontProperties(family=[name]), fallback_to_default=False))
    except ValueError:
        raise UserError(
            f"There is no font {name!r}, installed or as a file in {study}. Check the bank's font."
        ) from None


def _format_character(character: str) -> str:
    """Return `character`, or the code point of a symbol, because a spreadsheet reads = or + as a formula."""
    return character if character.isalnum() else f"U+{ord(character):04X}"
