"""Print how many 512 px PNG files per second the renderer of Khazoum et al. writes. `render.py` runs this."""

import sys
import time

from shaperenderer.geometry import MetzlerShape, ShapeGenerator
from shaperenderer.renderer import Camera, Object3D, Renderer

IMAGE_COUNT = 100


def main(output_directory):
    shape = MetzlerShape(ShapeGenerator(random_state=0).generate())
    renderer = Renderer(imgsize=(512, 512), dpi=100, bgcolor="white", format="png")
    camera = Camera()

    def write_image(index):
        camera.setSphericalPosition(r=25, theta=-25, phi=7 * index)
        renderer.render(Object3D(shape=shape, facecolor="white", edgecolor="black", edgewidth=0.8), camera)
        renderer.save_figure_to_file(f"{output_directory}/peer{index}")

    write_image(-1)  # warm-up
    start = time.perf_counter()
    for index in range(IMAGE_COUNT):
        write_image(index)
    print(IMAGE_COUNT / (time.perf_counter() - start))


if __name__ == "__main__":
    main(sys.argv[1])
