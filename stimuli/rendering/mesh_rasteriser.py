"""A depth-buffer rasteriser for triangle meshes, with four samples a pixel. It needs no GL context."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import trimesh
from numpy.typing import NDArray

from .raster import Bytes, Floats, compile_cached
from .render import Camera, ImageArray

Words = NDArray[np.uint32]
Single = np.float32
Singles = NDArray[np.float32]
# A pixel's samples lie on a rotated grid, as in 4× multisampling. They are stored contiguously.
SAMPLE_X = (0.375, 0.875, 0.125, 0.625)
SAMPLE_Y = (0.125, 0.375, 0.625, 0.875)
SAMPLES = len(SAMPLE_X)
CHUNK_PIXELS = 4  # A row is filled in chunks of this many pixels, which are vectorised.
MAX_UNCLIPPED_WIDTH = 3 * CHUNK_PIXELS  # Each row of a wider triangle is first clipped to the triangle's edges.
OVERLAP = np.float32(-1e-4)  # In barycentric coordinates. It prevents cracks between triangles due to rounding.
DEPTH_LEVELS = 2**22  # A sample is one word: its nearness, and in the lowest byte its grey level.
CREASE_COSINE = math.cos(math.radians(40))  # Faces that meet at a larger angle are not smoothed.
# The light comes from above and straight ahead, so that a mirror image is no brighter or darker.
LIGHT = (0.0, 0.6, 0.8)
MIN_GREY = 60.0
MAX_GREY = 225.0
DEPTH_DIMMING = 0.3  # The fraction by which the far side is darker, which outlines the near parts.


@dataclass(frozen=True)
class Surface:
    """A mesh that lies within a distance of 1 from the origin."""

    vertices: Floats
    faces: NDArray[np.int64]
    normals: Floats  # (faces, corners, 3)
    is_closed: bool  # If so, back faces can be culled.

    @classmethod
    def from_mesh(cls, mesh: trimesh.Trimesh) -> Self:
        flat = np.asarray(mesh.face_normals)[:, None]
        smooth = np.asarray(mesh.vertex_normals)[mesh.faces]
        is_smooth = ((flat * smooth).sum(axis=2, keepdims=True) > CREASE_COSINE).all(axis=1, keepdims=True)
        normals = np.ascontiguousarray(np.where(is_smooth, smooth, flat))
        return cls(np.array(mesh.vertices), np.array(mesh.faces, np.int64), normals, bool(mesh.is_volume))


def render_surface(surface: Surface, camera: Camera, size: int, background: int) -> ImageArray:
    """Return a greyscale image of `surface`, (size, size), on the grey level `background`."""
    image = np.full((size, size), background, np.uint8)
    samples, top, left = _rasterise_surface(surface, camera, size)
    _resolve_samples(samples, image, top, left)
    return image


def find_visible_points(points: Floats, surface: Surface, camera: Camera, size: int = 96) -> NDArray[np.bool_]:
    """Return True for each of `points` on `surface` that is not occluded from `camera`."""
    samples, top, left = _rasterise_surface(surface, camera, size)
    x, y, nearness, _ = _project_vertices(
        points, camera.pose, camera.distance, camera.compute_focal_length(size), size
    ).T
    pixels = samples.reshape(len(samples), -1, SAMPLES)[(y - top).astype(int), (x - left).astype(int)]
    return np.asarray(nearness > (pixels.min(axis=1) >> 8) - DEPTH_LEVELS * 2 / size)


def _rasterise_surface(surface: Surface, camera: Camera, size: int) -> tuple[Words, int, int]:
    """Return the samples of the image region that `surface` covers, and that region's top and left."""
    pose = camera.pose
    points = _project_vertices(surface.vertices, pose, camera.distance, camera.compute_focal_length(size), size)
    (left, right), (top, bottom) = (
        (max(int(points[:, axis].min()), 0), min(int(points[:, axis].max()) + 1, size)) for axis in (0, 1)
    )
    points[:, :2] -= left, top
    columns = np.arange(right - left + CHUNK_PIXELS, dtype=np.float32)
    sample_x = np.add.outer(columns, np.array(SAMPLE_X, Single)).ravel()
    sample_y = np.tile(np.array(SAMPLE_Y, Single), len(columns))
    samples = np.zeros((bottom - top, len(sample_x)), np.uint32)
    _fill_triangles(
        samples, sample_x, sample_y, points, surface.faces, surface.normals, LIGHT @ pose, surface.is_closed
    )
    return samples, top, left


@compile_cached
def _project_vertices(vertices: Floats, pose: Floats, distance: float, focal: float, size: int) -> Floats:
    """Return each vertex's x and y in pixels, its nearness (linear in the image plane) and its depth dimming."""
    points = np.empty((len(vertices), 4))
    far = 1 / (distance + 1.01)
    near = 1 / (distance - 1.01)
    for index in range(len(vertices)):
        a, b, c = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        view_z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c
        scale = 1 / (distance - view_z)
        points[index, 0] = size / 2 + focal * scale * (pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c)
        points[index, 1] = size / 2 - focal * scale * (pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c)
        points[index, 2] = 1 + DEPTH_LEVELS * (scale - far) / (near - far)
        points[index, 3] = 1 - DEPTH_DIMMING * (1 - view_z) / 2
    return points


@compile_cached
def _fill_triangles(
    samples: Words,
    sample_x: Singles,
    sample_y: Singles,
    points: Floats,
    faces: NDArray[np.int64],
    normals: Floats,
    light: Floats,
    is_closed: bool,
) -> None:
    """Keep the nearest triangle in each of `samples`. `sample_x` and `sample_y` locate the samples of a row."""
    greys = np.empty(3)
    height = samples.shape[0]
    width = samples.shape[1] // SAMPLES - CHUNK_PIXELS
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y = points[a, 0], points[a, 1]
        bx, by, cx, cy = points[b, 0] - x, points[b, 1] - y, points[c, 0] - x, points[c, 1] - y
        area = bx * cy - cx * by  # Negative for a front face, because y points down.
        if abs(area) < 1e-6 or (is_closed and area > 0):
            continue
        for corner in range(3):
            illumination = normals[face, corner, 0] * light[0] + normals[face, corner, 1] * light[1]
            illumination = (illumination + normals[face, corner, 2] * light[2]) * (1 if area < 0 else -1)
            wrapped = max(illumination + 0.5, 0.0) / 1.5  # Wrap lighting extends beyond the terminator.
            greys[corner] = (MIN_GREY + (MAX_GREY - MIN_GREY) * wrapped) * points[faces[face, corner], 3]
        # A sample is the first corner, plus u of the way to the second, plus v of the way to the third.
        u_x = Single(cy / area)
        u_y = Single(-cx / area)
        v_x = Single(-by / area)
        v_y = Single(bx / area)
        near = Single(points[a, 2])
        near_u = Single(points[b, 2] - points[a, 2])
        near_v = Single(points[c, 2] - points[a, 2])
        grey = Single(greys[0] + 0.5)
        grey_u = Single(greys[1] - greys[0])
        grey_v = Single(greys[2] - greys[0])
        left = max(int(x + min(0.0, bx, cx)), 0)
        right = min(int(x + max(0.0, bx, cx)) + 1, width)
        for row in range(max(int(y + min(0.0, by, cy)), 0), min(int(y + max(0.0, by, cy)) + 1, height)):
            start = left
            stop = right
            if right - left > MAX_UNCLIPPED_WIDTH:
                low, high = _compute_span(bx, by, cx, cy, row - y)
                start = max(int(x + low), left)
                stop = min(int(x + high) + 1, right)
            first = np.uint64(start * SAMPLES)
            count = np.uint64(max(stop - start + CHUNK_PIXELS - 1, 0) // CHUNK_PIXELS * CHUNK_PIXELS * SAMPLES)
            from_x = Single(x)
            from_y = Single(y - row)
            for sample_index in range(first, first + count):  # Unsigned and branchless, so that it is vectorised.
                dx, dy = sample_x[sample_index] - from_x, sample_y[sample_index] - from_y
                u, v = u_x * dx + u_y * dy, v_x * dx + v_y * dy
                inside = (u >= OVERLAP) & (v >= OVERLAP) & (u + v <= Single(1) - OVERLAP)
                nearness = np.int32(near + near_u * u + near_v * v)
                shade = np.int32(grey + grey_u * u + grey_v * v)
                word = np.uint32((nearness << 8) | (shade & 255)) if inside else np.uint32(0)
                samples[row, sample_index] = max(samples[row, sample_index], word)


@compile_cached
def _compute_span(bx: float, by: float, cx: float, cy: float, top: float) -> tuple[float, float]:
    """Return the x range, between y = `top` and `top` + 1, of the triangle with corners at the origin, b and c."""
    low = 1e9
    high = -1e9
    for x0, y0, x1, y1 in ((0.0, 0.0, bx, by), (bx, by, cx, cy), (cx, cy, 0.0, 0.0)):
        if min(y0, y1) <= top + 1 and max(y0, y1) >= top and y0 != y1:
            slope = (x1 - x0) / (y1 - y0)
            start_x = x0 + (min(max(y0, top), top + 1) - y0) * slope
            end_x = x0 + (min(max(y1, top), top + 1) - y0) * slope
            low = min(low, start_x, end_x)
            high = max(high, start_x, end_x)
    return low, high


@compile_cached
def _resolve_samples(samples: Words, image: Bytes, top: int, left: int) -> None:
    ground = np.uint32(image[0, 0])
    for row in range(len(samples)):
        pixels = image[top + row, left:]
        words = samples[row]
        for column in range(len(words) // SAMPLES - CHUNK_PIXELS):
            total = np.uint32(SAMPLES // 2)
            for sample_index in range(SAMPLES):
                word = words[np.uint64(SAMPLES * column + sample_index)]
                total += word & 255 if word else ground
            pixels[column] = total // SAMPLES
