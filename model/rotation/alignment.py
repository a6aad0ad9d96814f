"""The `align` model, for any image that is rotated in the picture plane. It has no weights, and uses only pixels."""

import math

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import grid_sample

from ..protocol import Images
from ..scoring.abstention import mark_declined
from .modules.agent import RESPONSES
from .preprocessing import crop_object

IMAGE_SIZE = 96  # pixels
BLUR_SD = 1.0  # pixels
FILL_LEVEL = 0.3  # As a fraction of the maximum contrast.
RING_COUNT = 32
MAX_RADIUS = 2.6  # In radii of gyration.
ANGLE_COUNT = 360  # One sample per degree.
NO_ACTION_DEGREES = 3  # A rotation up to this size does not count as an action.
MIN_CORRELATION = 0.95  # Of the better response.
MIN_CORRELATION_MARGIN = 0.005  # Of the better response over the other.
NO_MATCH_REASON = "no turn in the plane makes them match"
SYMMETRY_REASON = "an object that is its own mirror image"
# These two constants were fitted to the RTs of Hamrick and Griffiths (2014).
FIRST_STEP_DEGREES = 20.0  # Each further step of a rotation is twice as large.
FLIP_COST = 1.1  # steps
METHOD = (
    "The model 'align' rotated the right-hand image in the plane, both unchanged and mirrored, to its maximum "
    f"correlation with the left one. Its effort was log2(1 + rotation / {FIRST_STEP_DEGREES:g}°), plus {FLIP_COST:g} "
    "for a mirror pair, and at most that of a 180° rotation. Those two constants were fitted to the RTs of Hamrick and "
    "Griffiths (2014)."
)


def to_polar(images: Images) -> Tensor:
    """Return unit-norm polar samples, (images, RING_COUNT, ANGLE_COUNT), in which a rotation is a circular shift."""
    contrast = torch.from_numpy(np.stack([_compute_contrast(image) for image in images]))
    coordinates = (torch.arange(IMAGE_SIZE) + 0.5) * 2 / IMAGE_SIZE - 1
    mass = contrast / contrast.sum((1, 2), keepdim=True)
    marginals = torch.stack([mass.sum(1), mass.sum(2)], dim=1)
    centroid = marginals @ coordinates
    gyration_radius = (marginals @ coordinates**2 - centroid**2).sum(1).sqrt()
    radii = (torch.arange(RING_COUNT) + 0.5) * MAX_RADIUS / RING_COUNT
    angles = torch.arange(ANGLE_COUNT) * math.tau / ANGLE_COUNT
    circles = radii[:, None, None] * torch.stack([angles.sin(), -angles.cos()], dim=1)  # Clockwise from the top.
    points = centroid[:, None, None] + gyration_radius[:, None, None, None] * circles
    rings = grid_sample(contrast[:, None], points, align_corners=False)[:, 0]
    centred = (rings - rings.mean(2, keepdim=True)) * radii[:, None].sqrt()  # A ring's mean matches at any angle.
    return torch.nn.functional.normalize(centred.flatten(1)).view_as(centred)


def _compute_contrast(image: Image.Image) -> NDArray[np.float32]:
    """Return the object's contrast with the background. Outlines are filled, as thin lines match only exactly."""
    square, background = crop_object(image, IMAGE_SIZE, margin=1.15)
    contrast = np.abs(np.asarray(square, np.float32) - background)
    interior = ndimage.binary_fill_holes(contrast > contrast.max() / 4)
    filled = np.maximum(contrast, FILL_LEVEL * contrast.max() * interior)
    return np.asarray(ndimage.gaussian_filter(filled, BLUR_SD), np.float32)


def correlate_rotations(left: Images, right: Images) -> Tensor:
    """Correlate `left` with `right` and with its mirror image at each rotation: (pairs, responses, ANGLE_COUNT)."""
    left_spectrum = torch.fft.rfft(to_polar(left))
    right_spectrum = torch.fft.rfft(to_polar(right))
    candidates = torch.stack([right_spectrum, right_spectrum.conj()], dim=1)  # Conjugation mirrors the image.
    correlations: Tensor = torch.fft.irfft((left_spectrum[:, None] * candidates.conj()).sum(2), ANGLE_COUNT)
    return correlations


def compute_effort(
    degrees: Tensor, is_mirror: Tensor, first_step_degrees: float = FIRST_STEP_DEGREES, flip_cost: float = FLIP_COST
) -> Tensor:
    """Return the rotation steps. A mirror pair is identified by a match after flipping, or by no match within 180°."""
    steps = torch.log2(1 + degrees / first_step_degrees) + flip_cost * is_mirror
    return steps.clamp(max=math.log2(1 + 180 / first_step_degrees))


def _find_decline_reason(correlation: Tensor, margin: Tensor) -> str | None:
    """Return why a pair is declined, given its best `correlation` and the `margin` over the other response."""
    if correlation < MIN_CORRELATION:
        return NO_MATCH_REASON
    if margin < (1 - correlation).clamp(min=MIN_CORRELATION_MARGIN):
        return SYMMETRY_REASON
    return None


class Align:
    def compare(self, left: Images, right: Images) -> pd.DataFrame:
        peaks, peak_angles = correlate_rotations(left, right).nan_to_num().max(dim=2)
        correlations, choices = peaks.max(dim=1)
        angles = peak_angles.gather(1, choices[:, None])[:, 0]
        degrees = torch.minimum(angles, ANGLE_COUNT - angles)
        responses = pd.DataFrame(
            {
                "response": [RESPONSES[choice] for choice in choices],
                "actions": ((degrees > NO_ACTION_DEGREES).int() + choices).tolist(),
                "degrees_turned": degrees.float().tolist(),
                "effort": compute_effort(degrees, choices).double().round(decimals=4).tolist(),
            }
        )
        margins = correlations - peaks.amin(dim=1)
        return mark_declined(responses, list(map(_find_decline_reason, correlations, margins, strict=True)))
