"""Images of equal size that are displayed one at a time in one stimulus."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from pyglet import gl


class FrameSequence:
    """Frames that are read in advance, and decoded on demand into the texture of `stimulus`.

    Uploading a texture for every frame would take seconds between trials.
    """

    def __init__(self, stimulus: Any, paths: Sequence[Path], downsample: Callable[[Image.Image], Image.Image]) -> None:
        self._stimulus = stimulus
        self._downsample = downsample
        self._encoded_frames = [path.read_bytes() for path in paths]

    def __len__(self) -> int:
        return len(self._encoded_frames)

    def select_frame(self, index: int) -> Any:
        """Return the stimulus, which displays frame `index` from its next draw."""
        image = self._downsample(Image.open(io.BytesIO(self._encoded_frames[index])))
        pixels = image.convert("RGBA").tobytes("raw", "RGBA", 0, -1)  # Bottom row first, as PsychoPy stores them.
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._stimulus._texID)
        gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *image.size, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixels)
        gl.glBindTexture(gl.GL_TEXTURE_2D, 0)
        return self._stimulus
