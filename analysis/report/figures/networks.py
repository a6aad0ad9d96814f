"""The network study's figure: each network's accuracy under each change of the test towers."""

from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from .panels import GREY, HEIGHT_INCHES, WIDTH_INCHES, use_figure_style, write_figure

CHANGE_LABELS = {"none": "unchanged", "colour": "grey", "size": "other heights", "line": "line drawing"}


def draw_networks(table: pd.DataFrame, stem: Path) -> None:
    """Draw bars with 95% intervals and a line for each baseline, and write the figure to `stem` as PNG and PDF."""
    changes = list(table["change"].unique())
    percentages = table[["estimate", "ci_low", "ci_high"]] * 100
    is_baseline = table["how"] == "baseline"
    networks = percentages[~is_baseline].groupby([table["network"], table["how"]], sort=False)
    centres = np.arange(len(changes))
    bar_width = 0.8 / len(networks)
    colours = sns.color_palette("colorblind", len(networks))
    with use_figure_style():
        figure = Figure((WIDTH_INCHES, 1.2 * HEIGHT_INCHES), layout="constrained")
        panel = figure.subplots()
        for index, ((network, method), rows) in enumerate(networks):
            estimates = rows["estimate"]
            margins = np.array([estimates - rows["ci_low"], rows["ci_high"] - estimates]).clip(0)
            label = f"{network.removeprefix('timm/')} ({method})"
            x = centres - 0.4 + (index + 0.5) * bar_width
            panel.bar(x, estimates, bar_width, yerr=margins, color=colours[index], label=label, error_kw={"lw": 0.7})
        baselines = percentages.loc[is_baseline, "estimate"]
        panel.hlines(baselines, centres - 0.45, centres + 0.45, "black", label="tower width")
        panel.axhline(50, color=GREY, linewidth=0.8, linestyle=":", label="chance")
        panel.set_xticks(centres, [CHANGE_LABELS.get(change, change) for change in changes])
        panel.set(xlabel="Test towers", ylabel="Models' accuracy (%)", ylim=(0, 101))
        figure.legend(loc="outside upper center", ncols=3)
        write_figure(figure, stem)
