"""The measures of the stability task."""

from ...statistics.measures import PROPORTION, SIGN, SLOWER, Measure, OutcomePhrases

DETECTION = "Sensitivity and bias"
CURVE = "The psychometric curve"
BASELINE = "Baseline"
MARGIN_UNIT = "cube sides"

D_PRIME = Measure(
    "d_prime",
    "Sensitivity (d′)",
    claims=OutcomePhrases("above", "below", "not significantly different from").embed_in(
        "Sensitivity (d′) was {} zero"
    ),
    topic=DETECTION,
    method="Sensitivity (d′) and the criterion (c) were computed for each observer, with a falling tower as the "
    "signal and half a trial added to each count, from the trials with a response, and were tested against zero.",
    short_label="d′",
)
CRITERION = Measure(
    "criterion",
    "The criterion (c)",
    claims=OutcomePhrases(
        "leaned towards “stands”", "leaned towards “falls”", "did not significantly lean either way"
    ).embed_in("By the criterion (c), responses {}"),
    topic=DETECTION,
    short_label="the criterion",
)
CURVE_SLOPE = Measure(
    "curve_slope",
    "The slope of the log odds of “falls” over the margin",
    "per cube side",
    SIGN.embed_in("The slope of the log odds of “falls” over the stability margin was {}"),
    topic=CURVE,
    method="A logistic curve over the stability margin was fitted to each observer's responses, with Firth's penalty. "
    "Where it fell significantly, its midpoint was their threshold.",
)
THRESHOLD = Measure(
    "threshold_margin",
    "The threshold (the margin at which half of the towers were judged to fall)",
    MARGIN_UNIT,
    topic=CURVE,
    is_key=True,
    short_label="the threshold",
)
JND = Measure("jnd_margin", "The just noticeable difference in margin (from 50% to 75%)", MARGIN_UNIT, topic=CURVE)
WIDTH_BASELINE = Measure(
    "width_baseline_accuracy",
    "The cross-validated accuracy of a rule that uses only each tower's width",
    PROPORTION,
    topic=BASELINE,
    is_key=True,
)
RT_DIFFERENCE = Measure(
    "unstable_minus_stable_ms",
    "RT for unstable minus stable towers",
    "ms",
    SLOWER.embed_in("Correct responses were {} for towers that fall than for those that stand"),
    topic="Speed",
)
