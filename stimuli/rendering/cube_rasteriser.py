"""The compiled rasteriser for cubes: projection, painting order and cast shadows. Only `render` calls it."""

import math

import numpy as np
from numpy.typing import NDArray

from .raster import SAMPLES, Bytes, Floats, compile_cached, draw_outline, fill_polygon, resolve_samples

# Palette indices. Each visible face has two more: lit and shadowed.
# They are passed on as np.int64, since numba compiles a function once more for each literal that it is given.
BACKGROUND, LINE, FLOOR, FLOOR_SHADOW, FIRST_FACE = range(5)


@compile_cached
def _dot(a: Floats, b: Floats) -> float:
    return float(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


@compile_cached
def _clip_polygon(polygon: Floats, normal: Floats, offset: float) -> Floats:
    """Return the part of the convex 3D `polygon` where normal · point ≥ offset."""
    clipped = np.empty((len(polygon) + 1, 3))
    count = 0
    for corner in range(len(polygon)):
        previous_distance = _dot(polygon[corner - 1], normal) - offset
        distance = _dot(polygon[corner], normal) - offset
        if (previous_distance < 0) != (distance < 0) and count < len(clipped):
            for axis in range(3):
                start = polygon[corner - 1, axis]
                clipped[count, axis] = start + (polygon[corner, axis] - start) * previous_distance / (
                    previous_distance - distance
                )
            count += 1
        if distance >= 0 and count < len(clipped):
            for axis in range(3):
                clipped[count, axis] = polygon[corner, axis]
            count += 1
    return clipped[:count]


@compile_cached
def _project_points(polygon: Floats, projection: Floats) -> Floats:
    """Return the sample coordinates of the 3D `polygon` under the 3 × 4 `projection`."""
    projected = np.empty((len(polygon), 2))
    for corner in range(len(polygon)):
        depth = _dot(polygon[corner], projection[2]) + projection[2, 3]
        for axis in range(2):
            projected[corner, axis] = (_dot(polygon[corner], projection[axis]) + projection[axis, 3]) / depth
    return projected


@compile_cached
def _transform_faces(centres: Floats, yaws: Floats, squares: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Return each cube's faces, (cubes, 6, 4, 3), and their normals, (cubes, 6, 3)."""
    faces = np.empty((len(centres), 6, 4, 3))
    outward = np.empty((len(centres), 6, 3))
    for cube in range(len(centres)):
        cos = math.cos(math.radians(yaws[cube]))
        sin = math.sin(math.radians(yaws[cube]))
        for face in range(6):
            x, y, z = normals[face]
            outward[cube, face] = x * cos + z * sin, y, z * cos - x * sin
            for corner in range(4):
                x, y, z = squares[face, corner]
                faces[cube, face, corner] = x * cos + z * sin, y, z * cos - x * sin
                for axis in range(3):
                    faces[cube, face, corner, axis] += centres[cube, axis]
    return faces, outward


@compile_cached
def _is_covered(centres: Floats, yaws: Floats, cube: int, normal: Floats) -> bool:
    """Return True if another cube adjoins the face of `cube` that has `normal`."""
    for other in range(len(centres)):
        gap = abs(yaws[other] - yaws[cube])
        for axis in range(3):
            gap += abs(centres[cube, axis] + normal[axis] - centres[other, axis])
        if gap < 1e-9:
            return True
    return False


@compile_cached
def _clip_to_edges(polygon: Floats, inward: Floats, offsets: list[float]) -> Floats:
    """Return the part of `polygon` inside every edge, given by its `inward` normal and its entry in `offsets`."""
    for edge in range(len(inward)):
        x, y, z = inward[edge, 0], inward[edge, 1], inward[edge, 2]
        offset = offsets[edge]
        is_cut = False
        for row in range(len(polygon)):
            is_cut |= polygon[row, 0] * x + polygon[row, 1] * y + polygon[row, 2] * z < offset
        if is_cut:  # Most edges cut nothing, and clipping allocates memory.
            polygon = _clip_polygon(polygon, inward[edge], offset)
    return polygon


@compile_cached
def _cast_shadows(surface: Floats, normal: Floats, faces: Floats, outward: Floats, light: Floats) -> list[Floats]:
    """Return the shadows that the lit `faces` cast on the convex `surface`, whose corners run anticlockwise."""
    plane_offset = _dot(surface[0], normal)
    light_cosine = _dot(light, normal)
    inward = np.empty((len(surface), 3))  # The cross product of the normal and each edge.
    for corner in range(len(surface)):
        for axis in range(3):
            a = (axis + 1) % 3
            b = (axis + 2) % 3
            start = surface[corner - 1]
            end = surface[corner]
            inward[corner, axis] = normal[a] * (end[b] - start[b]) - normal[b] * (end[a] - start[a])
    offsets = [_dot(surface[corner], inward[corner]) for corner in range(len(surface))]
    shadows = []
    for cube in range(len(faces)):
        for face in range(6):
            if _dot(outward[cube, face], light) <= 0:
                continue
            shadow = _clip_polygon(faces[cube, face], normal, plane_offset + 1e-6)
            for point in shadow:
                height = (_dot(point, normal) - plane_offset) / light_cosine
                for axis in range(3):
                    point[axis] -= height * light[axis]
            shadow = _clip_to_edges(shadow, inward, offsets)
            if len(shadow) > 2:
                shadows.append(shadow)
    return shadows


@compile_cached
def _find_bounds(
    faces: Floats, visible_floor: Floats, projection: Floats, line_width: float, size: int
) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the pixels that `faces` and `visible_floor` cover."""
    left = size
    top = size
    right = 0
    bottom = 0
    for points in (faces.reshape(-1, 3), visible_floor):
        for x, y in _project_points(points, projection):
            left = min(left, int((x - line_width) // SAMPLES))
            right = max(right, int((x + line_width) // SAMPLES) + 1)
            top = min(top, int((y - line_width) // SAMPLES))
            bottom = max(bottom, int((y + line_width) // SAMPLES) + 1)
    return max(left, 0), max(top, 0), min(right, size), min(bottom, size)


@compile_cached
def _fill_polygons(
    canvas: Bytes, polygons: list[Floats], projection: Floats, colour_index: np.int64, spans: Floats
) -> None:
    for polygon in polygons:
        fill_polygon(canvas, _project_points(polygon, projection), colour_index, spans)


@compile_cached
def _shade_face(palette: Bytes, colour_index: np.int64, colour: Floats, ambient: float, illumination: float) -> None:
    """Write `colour` into `palette`: under `illumination` at `colour_index`, and in shadow at the next index."""
    for channel in range(palette.shape[1]):
        ambient_share = ambient if channel < 3 else 1.0
        palette[colour_index, channel] = min(
            colour[channel] * (ambient_share + (1 - ambient_share) * illumination) + 0.5, 255.0
        )
        palette[colour_index + 1, channel] = min(colour[channel] * ambient_share + 0.5, 255.0)


@compile_cached
def paint_cubes(
    image: Bytes,
    centres: Floats,
    yaws: Floats,
    order: NDArray[np.intp],
    squares: Floats,
    normals: Floats,
    projection: Floats,
    eye: Floats,
    light: Floats,
    colours: Floats,
    ambient: float,
    line_width: float,
    floor: Floats,
    shadows: bool,
) -> None:
    """Paint the cubes in `order` into the square `image`, which already holds the background.

    `colours` has a row for the background, the lines, the floor, the floor's shadow, and then each cube. A fourth
    channel is opacity, which lighting does not affect. `projection` and `line_width` are in samples. `floor` is a
    convex polygon, (corners, 3), or empty.
    """
    faces, outward = _transform_faces(centres, yaws, squares, normals)
    size = image.shape[0]
    channels = image.shape[2]
    visible_floor = _clip_polygon(floor, projection[2], 0.1 - projection[2, 3])  # The part in front of the camera.
    left, top, right, bottom = _find_bounds(faces, visible_floor, projection, line_width, size)
    projection = projection.copy()  # Only the covered part of the image is sampled.
    for axis in range(4):
        projection[0, axis] -= left * SAMPLES * projection[2, axis]
        projection[1, axis] -= top * SAMPLES * projection[2, axis]
    canvas = np.zeros(((bottom - top) * SAMPLES, (right - left) * SAMPLES), np.uint8)
    spans = np.empty((len(canvas), 2))
    palette = np.empty((FIRST_FACE + 6 * len(centres), channels), np.uint8)
    for colour_index, channel in np.ndindex(FIRST_FACE, channels):
        palette[colour_index, channel] = colours[colour_index, channel]

    if len(visible_floor):
        fill_polygon(canvas, _project_points(visible_floor, projection), np.int64(FLOOR), spans)
        if shadows and light[1] > 0.01:
            floor_shadows = _cast_shadows(visible_floor, np.array([0.0, 1.0, 0.0]), faces, outward, light)
            _fill_polygons(canvas, floor_shadows, projection, np.int64(FLOOR_SHADOW), spans)

    colour_index = np.int64(FIRST_FACE)
    for cube in order:
        for face in range(6):
            normal = outward[cube, face]
            square = faces[cube, face]
            if _dot(normal, eye) <= _dot(normal, square[0]) or _is_covered(centres, yaws, cube, normal):
                continue
            illumination = max(_dot(normal, light), 0.0)
            _shade_face(palette, colour_index, colours[FIRST_FACE + cube], ambient, illumination)
            projected = _project_points(square, projection)
            fill_polygon(canvas, projected, colour_index, spans)
            if shadows and illumination > 0.01:
                _fill_polygons(
                    canvas, _cast_shadows(square, normal, faces, outward, light), projection, colour_index + 1, spans
                )
            if line_width > 0:
                draw_outline(canvas, projected, line_width, np.int64(LINE), spans)
            colour_index += 2
    resolve_samples(canvas, palette, image, top, left)
