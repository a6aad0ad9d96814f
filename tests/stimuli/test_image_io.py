"""The image loader, and the guards against blank stimuli."""

from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from cubeturn import UserError
from cubeturn.core.procedure import Design
from cubeturn.core.task import StimulusFamily
from cubeturn.stimuli.banks.build import build_bank
from cubeturn.stimuli.banks.plan import BankPlan
from cubeturn.stimuli.image_io import ImageReadError, compute_contrast, is_visible, load_image, load_opaque_image
from cubeturn.stimuli.rotated.design import RotationDesign
from cubeturn.tasks.registry import BUNDLED_TASKS

GRADIENT = np.tile(np.arange(0, 256, 17, dtype=np.uint8), (4, 1))


def make_shape(colour):
    image = Image.new("RGBA", (8, 8), (*colour, 0))
    image.paste((*colour, 255), (2, 2, 5, 7))
    return image


def build_custom_bank(study_directory, images):
    def plan_bank(design, rng):
        plan = BankPlan()
        for answer, image in zip(("stable", "unstable"), images, strict=True):
            plan.add_trial(False, answer, stability=answer, image=plan.add_picture(lambda image=image: image))
        return plan

    task = replace(BUNDLED_TASKS["stability"], plan=plan_bank, families=(StimulusFamily(),), examples=None)
    return build_bank(study_directory, task, Design(), 1)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("unit-float.tif", Image.fromarray(GRADIENT / np.float32(255))),
        ("byte-float.tif", Image.fromarray(GRADIENT.astype(np.float32))),
        ("byte-int32.tif", Image.fromarray(GRADIENT.astype(np.int32))),
        ("word-int32.tif", Image.fromarray(GRADIENT.astype(np.int32) * 257)),
        ("uint16.tif", Image.fromarray(GRADIENT.astype(np.uint16) * 257)),
        ("big-endian.tif", Image.fromarray((GRADIENT.astype(np.uint16) * 257).astype(">u2"))),
        ("uint16.png", Image.fromarray(GRADIENT.astype(np.uint16) * 257)),
        ("cmyk.tif", Image.fromarray(GRADIENT).convert("CMYK")),
        ("palette.gif", Image.fromarray(GRADIENT).convert("RGB").quantize()),
        ("grey-alpha.png", Image.fromarray(GRADIENT).convert("LA")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_pixel_format_gives_the_same_grey_levels(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(load_opaque_image(tmp_path / name).convert("L"), GRADIENT)


def test_tiff_that_declares_12_bits_is_scaled(tmp_path):
    values = GRADIENT.astype(np.uint16) * 16
    Image.frombytes("I;16", (12, 4), bytes(imagecodecs.packints_encode(values, 12))).save(tmp_path / "packed.tif")
    content = (tmp_path / "packed.tif").read_bytes()
    for old_entry, new_entry in [
        ("0201 0300 01000000 10", "0201 0300 01000000 0c"),  # BitsPerSample: 16 to 12
        ("0001 0400 01000000 0c", "0001 0400 01000000 10"),  # ImageWidth: 12 to 16
    ]:
        content = content.replace(bytes.fromhex(old_entry), bytes.fromhex(new_entry))
    (tmp_path / "packed.tif").write_bytes(content)
    assert np.array_equal(load_opaque_image(tmp_path / "packed.tif"), GRADIENT)


@pytest.mark.parametrize(
    "values",
    [
        GRADIENT.astype(np.uint16) * 16,
        GRADIENT.astype(np.int32) * 2**23,
        GRADIENT / np.float32(128) - 1,
        GRADIENT / np.float32(200),
        np.where(GRADIENT, GRADIENT, np.nan).astype(np.float32),
    ],
    ids=["12 of 16 bits", "32 bits", "signed", "above 1", "nan"],
)
def test_unknown_intensity_range_is_rejected(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "scan.tif")
    with pytest.raises(ImageReadError, match=r"scan\.tif has values from .* Scale it to 8 bits"):
        load_opaque_image(tmp_path / "scan.tif")


def test_12_bit_colour_in_a_16_bit_file_is_rejected(tmp_path):
    values = np.dstack([GRADIENT.astype(np.uint16)] * 3)
    (tmp_path / "full.png").write_bytes(imagecodecs.png_encode(values * 257))
    (tmp_path / "dark.png").write_bytes(imagecodecs.png_encode(values * 16))
    assert np.array_equal(load_opaque_image(tmp_path / "full.png").convert("L"), GRADIENT)
    with pytest.raises(ImageReadError, match="lowest 12 of its 16 bits"):
        load_opaque_image(tmp_path / "dark.png")


@pytest.mark.parametrize("suffix", [".png", ".gif"])
@pytest.mark.parametrize(("colour", "background"), [((255, 255, 255), (0, 0, 0)), ((0, 0, 0), (255, 255, 255))])
def test_transparency_becomes_a_background_that_shows_the_content(tmp_path, suffix, colour, background):
    path = tmp_path / f"shape{suffix}"
    make_shape(colour).save(path)
    assert (load_opaque_image(path).getpixel((3, 3)), load_opaque_image(path).getpixel((0, 0))) == (colour, background)
    assert is_visible(load_image(path), background)
    assert not is_visible(load_image(path), colour)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GRADIENT).save(tmp_path / "page.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "page.png"), np.rot90(GRADIENT, -1))


def test_elongated_image_is_rejected_before_decoding(tmp_path):
    Image.new("1", (400_000, 100)).save(tmp_path / "strip.png")
    (tmp_path / "strip.png").write_bytes((tmp_path / "strip.png").read_bytes()[:100])
    with pytest.raises(ImageReadError, match=r"strip\.png is over the limit .* 12,000 pixels a side"):
        load_opaque_image(tmp_path / "strip.png")


def test_white_on_transparent_images_give_a_visible_bank(tmp_path):
    conditions = Path(__file__).parent / "data" / "white-on-transparent" / "c.csv"
    bank = build_bank(tmp_path, BUNDLED_TASKS["rotation"], RotationDesign(conditions=str(conditions)), 1)
    assert bank.background == (0, 0, 0)
    assert {compute_contrast(bank.load_image(name)) for name in bank.manifest.pictures} == {255}


def test_blank_image_in_a_conditions_file_is_rejected(tmp_path):
    make_shape((0, 0, 0)).save(tmp_path / "shape.png")
    Image.new("RGBA", (8, 8)).save(tmp_path / "empty.png")
    (tmp_path / "list.csv").write_text("image,stability\nshape.png,stable\nempty.png,unstable\n")
    task = BUNDLED_TASKS["stability"]
    with pytest.raises(UserError, match=r"empty\.png is blank"):
        build_bank(tmp_path, task, task.settings(bank={"conditions": "list.csv"}).bank, 1)


def test_custom_task_images_are_converted_like_files(tmp_path):
    bank = build_custom_bank(tmp_path, [make_shape((0, 0, 0)), Image.fromarray(GRADIENT / np.float32(255))])
    assert [compute_contrast(bank.load_image(name)) for name in bank.manifest.pictures] == [255, 255]


def test_custom_task_may_have_colour_patches_but_not_only_blank_images(tmp_path):
    build_custom_bank(tmp_path, [Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "white")])
    with pytest.raises(UserError, match="Every image of the task stability is blank"):
        build_custom_bank(tmp_path, [Image.new("RGB", (8, 8), "white")] * 2)
