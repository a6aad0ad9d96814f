"""A contact sheet with a trial of every condition, for inspection before data collection."""

import math

from PIL import Image, ImageDraw, ImageFont, ImageOps

from .bank import Bank

THUMBNAIL_PIXELS = 200
GAP_PIXELS = 14
CAPTION_PIXELS = 26
IMAGES_PER_ROW = 8
MIN_TRIALS = 16
MAX_TRIALS = 80


def draw_contact_sheet(bank: Bank) -> Image.Image:
    """Return a sheet with the first test trials of each cell of `bank`, each as a row of its images."""
    trials = bank.test_trials
    factors = bank.factors[::-1]
    cells = trials.groupby(factors)
    trials_per_cell = math.ceil(MIN_TRIALS / cells.ngroups)
    displayed = cells.head(trials_per_cell).sort_values(factors, kind="stable").head(MAX_TRIALS)
    columns = bank.image_columns
    width = THUMBNAIL_PIXELS * max(len(columns), 2)
    trials_per_row = max(IMAGES_PER_ROW * THUMBNAIL_PIXELS // width, 1)
    pitch_x = width + GAP_PIXELS
    pitch_y = THUMBNAIL_PIXELS + CAPTION_PIXELS + GAP_PIXELS
    row_count = math.ceil(len(displayed) / trials_per_row)
    sheet = Image.new("RGB", (trials_per_row * pitch_x + GAP_PIXELS, row_count * pitch_y + GAP_PIXELS), "white")
    drawing = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    small_font = ImageFont.load_default(11)
    for index, trial in enumerate(displayed.to_dict("records")):
        x, y = (
            GAP_PIXELS + index % trials_per_row * pitch_x,
            GAP_PIXELS + index // trials_per_row * pitch_y + CAPTION_PIXELS,
        )
        levels = (f"{trial[name]:g}" if isinstance(trial[name], float) else trial[name] for name in factors)
        caption = ",  ".join(f"{name.replace('_', ' ')}: {level}" for name, level in zip(factors, levels, strict=True))
        drawing.text((x, y - 6), f"{trial['trial_id']}   {caption}", "black", font, anchor="ls")
        image_width = width // len(columns)
        for column_index, column in enumerate(columns):
            thumbnail = ImageOps.contain(
                bank.load_image(trial[column]), (image_width, THUMBNAIL_PIXELS), Image.Resampling.HAMMING
            )
            padded = ImageOps.pad(thumbnail.convert("RGB"), (image_width, THUMBNAIL_PIXELS), color=bank.background)
            sheet.paste(padded, (x + column_index * image_width, y))
            drawing.text(
                (x + column_index * image_width + 3, y + THUMBNAIL_PIXELS - 3), column, "#888", small_font, anchor="ls"
            )
        drawing.rectangle((x - 1, y - 1, x + width, y + THUMBNAIL_PIXELS), outline="#999")
    return sheet
