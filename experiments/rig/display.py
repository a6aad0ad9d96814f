"""The PsychoPy window and its stimuli. Lengths are in screen heights, which Retina scaling does not affect."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyglet
from PIL import Image
from psychopy import visual
from psychopy.visual.backends import pygletbackend

from ...core.errors import UserError
from ...stimuli.image_io import is_visible, load_image, remove_alpha
from ..settings import Screen
from . import buttons, platform_support
from .events import Drag, Event, KeyEvent, read_clock
from .frame_sequence import FrameSequence
from .text_layout import measure_extent, paginate, wrap_text

type Scene = tuple[Any, ...]  # PsychoPy stimuli, in drawing order.
type Size = tuple[float, float]

BLANK: Scene = ()
FIXATION_DEG = 0.6
MAX_DARK_LEVEL = 110  # Text is white on a background whose mean channel value is at most this.
MIN_TEXT_SCALE = 0.75  # Text that would have to shrink further is paginated.
SCREEN_SAVER_RESET_SECONDS = 1.0
WINDOWED_SIZE = (1024, 640)


class Display:
    """A full-screen window; or, for the robot, a small window that represents the whole screen.

    The event handlers return True, which keeps events out of PsychoPy's buffers. Nothing here would empty those.
    """

    def __init__(self, screen: Screen, fullscreen: bool = True) -> None:
        self.screen = screen
        platform_support.disable_unsupported_display_link(pygletbackend)
        self.window = visual.Window(
            size=WINDOWED_SIZE,
            fullscr=fullscreen,
            screen=screen.number,
            allowGUI=not fullscreen,
            title="cubeturn",
            units="height",
            checkTiming=False,  # It can hang on a variable-refresh screen, and cannot detect vsync.
            gammaErrorPolicy="ignore",
            autoLog=False,
        )
        self.pixel_size = (int(self.window.size[0]), int(self.window.size[1]))
        self.width = self.pixel_size[0] / self.pixel_size[1]
        self.renderer = str(pyglet.gl.gl_info.get_renderer())
        self.is_close_requested = False
        self.has_focus = True  # Until the system reports that another program has the keyboard focus.
        self.overlay: Scene = BLANK  # Drawn over every scene.
        self._screen_saver_reset_time = 0.0
        self._pointer_events: list[Event] = []
        self._button_names: list[str] = []
        self._buttons: Scene = BLANK
        self._flip_time = 0.0
        self._image_pool: list[Any] = []  # Reused, because stimuli that are created on each trial leak memory.
        self._used_image_count = 0
        self._photodiode_patches = self._make_photodiode_patches()
        length = self.from_degrees(FIXATION_DEG)
        self.fixation: Scene = self.make_rectangle((length, length / 8)) + self.make_rectangle((length / 8, length))
        self.set_background((255, 255, 255))
        self.window.winHandle.push_handlers(
            on_key_press=lambda *_: self._handle_focus(True),
            on_text=lambda *_: True,
            on_mouse_press=self._handle_press,
            on_mouse_drag=lambda x, y, dx, *_: self._handle_drag(dx),
            on_activate=lambda: self._handle_focus(True),
            on_deactivate=lambda: self._handle_focus(not fullscreen),
            on_close=self._handle_close,
        )

    def check_screen_number(self) -> None:
        """Raise `UserError` if `screen.number` does not exist. PsychoPy would only log it, and use the first screen."""
        desktop = self.window.winHandle.display
        number = self.screen.number
        if number >= len(desktop.get_screens()) and getattr(desktop, "x_screen", 0) != number:
            raise UserError(f"There is no screen {number}. Connect it, or change screen.number.")

    def from_centimetres(self, length: float) -> float:
        """Convert `length` from centimetres to screen heights."""
        return length / self.screen.usable_width_cm * self.width

    def from_degrees(self, angle: float) -> float:
        """Convert `angle` from degrees of visual angle to screen heights."""
        return self.from_centimetres(self.screen.to_centimetres(angle))

    def set_background(self, colour: tuple[int, int, int]) -> None:
        """Set the background to `colour`, and the foreground to black or white, whichever contrasts with it."""
        self.window.setColor(colour, colorSpace="rgb255")
        self._background = colour
        self._foreground = "black" if sum(colour) > 3 * MAX_DARK_LEVEL else "white"
        for bar in self.fixation:
            bar.fillColor = self._foreground

    def make_rectangle(self, size: Size, position: tuple[float, float] = (0, 0), colour: str = "black") -> Scene:
        return (visual.Rect(self.window, size=size, pos=position, fillColor=colour, lineColor=None),)

    def set_buttons(self, labels: Mapping[str, str]) -> None:
        """Draw a row of buttons below every later scene.

        `labels` maps names to texts, and an empty name leaves a gap. A press yields a `KeyEvent` with the name.
        """
        centres, width = buttons.compute_button_layout(len(labels), self.width)
        colour = "lightgray" if self._foreground == "black" else "dimgray"
        self._button_names = list(labels)
        self._buttons = BLANK
        for (name, label), x in zip(labels.items(), centres, strict=True):
            if name:
                self._buttons += self.make_rectangle((width, buttons.HEIGHT), (x, buttons.CENTRE_Y), colour)
                self._buttons += self.make_text(label, buttons.HEIGHT, buttons.CENTRE_Y, x, width)

    def centre_pointer(self) -> None:
        """Move the pointer above the middle of the buttons, so that it does not favour the previous response."""
        window = self.window.winHandle
        y = round((0.5 + buttons.TOP + 2 * buttons.HIT_MARGIN) * window.height)
        window.set_mouse_position(window.width // 2, y)

    def make_text(self, text: str, height: float = 0.9, y: float = 0, x: float = 0, width: float = 0) -> Scene:
        """Return `text` centred at (`x`, `y`), shrunk to fit `height` and `width`. A `width` of 0 is the screen's."""
        return self._make_text_stimulus(wrap_text(text), height, y, x, width)

    def make_text_pages(self, text: str, height: float) -> list[Scene]:
        """Return `text` as enough pages of `height` that it need not shrink below `MIN_TEXT_SCALE`."""
        min_letter_height = MIN_TEXT_SCALE * self.from_degrees(self.screen.text_deg)
        pages = paginate(wrap_text(text), height / min_letter_height)
        return [self._make_text_stimulus(lines, height, y=0) for lines in pages]

    def find_missing_glyphs(self, text: str) -> str:
        """Return the characters of `text` that the font lacks. Windows and macOS fall back to other fonts."""
        if sys.platform != "linux":
            return ""
        face = pyglet.font.load(self.screen.font).face
        characters = set("".join(wrap_text(text))) - {" "}
        printable_characters = filter(str.isprintable, sorted(characters))
        return "".join(character for character in printable_characters if not face.get_character_index(character))

    def release_images(self) -> None:
        """Let later images reuse the textures of all loaded images."""
        self._used_image_count = 0

    def load_images(self, sources: Sequence[Path | Image.Image], max_size: Size, x: float = 0, y: float = 0) -> Scene:
        """Upload `sources` as textures, each scaled to fit `max_size` and centred at (`x`, `y`)."""
        return tuple(self._load_image_stimulus(source, max_size, (x, y)) for source in sources)

    def load_frame_sequence(self, paths: Sequence[Path], max_size: Size, x: float) -> FrameSequence:
        stimulus = self._load_image_stimulus(paths[0], max_size, (x, 0))
        return FrameSequence(stimulus, paths, partial(self._reduce_image, max_size))

    def draw(self, scene: Scene, lit: bool = False) -> None:
        """Render `scene` to the back buffer and wait for the GPU, so that the flip has nothing to wait for.

        If `lit` is true, the photodiode patch is white.
        """
        self.window.clearBuffer()
        for stimulus in (*scene, *self.overlay, *self._buttons, *self._photodiode_patches[lit]):
            stimulus.draw()
        pyglet.gl.glFinish()

    def flip(self) -> float:
        """Swap the buffers, and return the time of the swap."""
        self.window.callOnFlip(self._record_flip_time)
        self.window.flip(clearBuffer=False)
        return self._flip_time

    def poll(self) -> list[Event]:
        """Dispatch the window's events, without which the system considers it hung, and return the pointer's."""
        self.window.winHandle.dispatch_events()
        if read_clock() > self._screen_saver_reset_time + SCREEN_SAVER_RESET_SECONDS:
            self._screen_saver_reset_time = read_clock()
            platform_support.reset_screen_saver(self.window.winHandle)
        events = self._pointer_events
        self._pointer_events = []
        return events

    def _make_text_stimulus(self, lines: list[str], height: float, y: float, x: float = 0, width: float = 0) -> Scene:
        text_width, text_height = measure_extent(lines)
        max_width = width or self.width
        letter_height = min(self.from_degrees(self.screen.text_deg), max_width / text_width, height / text_height)
        stimulus = visual.TextStim(
            self.window,
            "\n".join(lines),
            font=self.screen.font,
            pos=(x, y),
            height=letter_height,
            wrapWidth=self.width,
            color=self._foreground,
        )
        return (stimulus,)

    def _reduce_image(self, max_size: Size, image: Image.Image) -> Image.Image:
        """Reduce `image` by an integer factor. Below half size, the GPU's bilinear filter breaks up thin lines."""
        factor = int(max(image.width / max_size[0], image.height / max_size[1]) / self.pixel_size[1])
        return image.reduce(factor) if factor > 1 else image

    def _load_image_stimulus(self, source: Path | Image.Image, max_size: Size, position: tuple[float, float]) -> Any:
        # Pass a PIL image, never an array: PsychoPy draws arrays upside down, which makes mirror images.
        image = source if isinstance(source, Image.Image) else load_image(Path(source))
        if not is_visible(image, self._background):
            image = remove_alpha(image, self._background)
        scale = min(max_size[0] / image.width, max_size[1] / image.height)
        size = (image.width * scale, image.height * scale)
        image = self._reduce_image(max_size, image.convert("RGBA"))
        if self._used_image_count == len(self._image_pool):
            self._image_pool.append(visual.ImageStim(self.window, image, size=size, interpolate=True))
            self._image_pool[-1].draw()  # The first draw is slow.
        stimulus = self._image_pool[self._used_image_count]
        self._used_image_count += 1
        stimulus.image = image
        stimulus.size = size
        stimulus.pos = position
        _clamp_texture_to_edge(stimulus)
        return stimulus

    def _make_photodiode_patches(self) -> dict[bool, Scene]:
        """Return the patch for each value of `lit`."""
        if self.screen.photodiode == "off":
            return {False: BLANK, True: BLANK}
        side = self.from_centimetres(self.screen.photodiode_cm)
        vertical, horizontal = self.screen.photodiode.split("-")
        x = (self.width - side) / 2 * (1 if horizontal == "right" else -1)
        y = (1 - side) / 2 * (1 if vertical == "top" else -1)
        return {
            False: self.make_rectangle((side, side), (x, y), "black"),
            True: self.make_rectangle((side, side), (x, y), "white"),
        }

    def _record_flip_time(self) -> None:
        self._flip_time = read_clock()

    def _handle_press(self, x: float, y: float, *_: object) -> bool:
        """Queue a button press, or else the start of a drag."""
        press_time = read_clock()  # The window's events have no timestamp.
        window = self.window.winHandle
        if not self.has_focus:
            window.activate()
        position = ((x - window.width / 2) / window.height, y / window.height - 0.5)
        button_name = buttons.find_button(self._button_names, self.width, *position)
        if not button_name:
            return self._handle_drag(0, is_start=True)
        self._pointer_events.append(KeyEvent(button_name, True, press_time))
        return True

    def _handle_drag(self, distance_points: float, is_start: bool = False) -> bool:
        self._pointer_events.append(Drag(distance_points / self.window.winHandle.height, is_start))
        return True

    def _handle_focus(self, has_focus: bool) -> bool:
        self.has_focus = has_focus
        return True

    def _handle_close(self) -> bool:
        self.is_close_requested = True
        return True


def _clamp_texture_to_edge(stimulus: Any) -> None:
    """Override PsychoPy's wrap mode, which blends an image's edge with black and so draws a hairline around it."""
    gl = pyglet.gl
    gl.glBindTexture(gl.GL_TEXTURE_2D, stimulus._texID)
    for parameter in (gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T):
        gl.glTexParameteri(gl.GL_TEXTURE_2D, parameter, gl.GL_CLAMP_TO_EDGE)
    gl.glBindTexture(gl.GL_TEXTURE_2D, 0)
