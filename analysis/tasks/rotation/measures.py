"""The measures of the two rotation tasks."""

from dataclasses import replace

from ...statistics.measures import (
    AN_EFFECT,
    BY_MEDIANS,
    HIGHER,
    MEDIAN_METHOD,
    PROPORTION,
    RISE,
    SIGN,
    SLOWER,
    Measure,
    OutcomePhrases,
    make_anova_measure,
)

# The topics of the report's paragraphs.
ANGLE = "Angle"
PAIR = "Same against mirror"
AXIS = "Depth against plane"
ACTIONS = "Actions"

SLOPE = Measure(
    "slope_ms_per_deg",
    "The slope of RT over angle",
    "ms/deg",
    RISE.embed_in("RT on correct same trials {} with angle"),
    topic=ANGLE,
    method="A line was fitted to each observer's mean RT per angle on correct same trials, and the slopes were tested "
    "against zero.",
    short_label="the slope",
)
MEDIAN_SLOPE = Measure(
    "median_slope_ms_per_deg",
    "The slope of median RT over angle",
    "ms/deg",
    RISE.embed_in(f"{BY_MEDIANS}, RT on same trials {{}} with angle"),
    topic=ANGLE,
    method=MEDIAN_METHOD,
)
INTERCEPT = Measure("intercept_ms", "The intercept", "ms", topic=ANGLE)
SPEED = Measure("rotation_speed_deg_per_s", "The speed of rotation (1000 / mean slope)", "deg/s", topic=ANGLE)
ANGLE_ANOVA = make_anova_measure(
    "angle_anova", "The ANOVA over angles", AN_EFFECT.embed_in("Angle had {} effect on RT on same trials"), ANGLE
)
LINEAR = Measure(
    "linear_trend", "The linear contrast over angles", "ms", SIGN.embed_in("The linear contrast was {}"), topic=ANGLE
)
QUADRATIC = Measure(
    "quadratic_trend",
    "The quadratic contrast over angles",
    "ms",
    SIGN.embed_in("The quadratic contrast was {}"),
    topic=ANGLE,
)
FIT = Measure(
    "linear_fit_r2",
    "The proportion of variance in the group's means that a line explains (R²)",
    symbol="r",
    topic=ANGLE,
)
ROTATION_SLOPE = Measure(
    "turn_slope_deg_per_deg",
    "The slope of the model's rotation",
    "deg/deg",
    RISE.embed_in("The model's rotation on correct same trials {} with angle"),
    "b",
    ANGLE,
    is_key=True,
)

MIRROR_COST = Measure(
    "mirror_minus_same_ms",
    "RT on mirror minus same trials",
    "ms",
    SLOWER.embed_in("Mirror pairs were {} than same pairs"),
    topic=PAIR,
    method="Mirror and same pairs were compared within each cell of the design, and each observer's mean difference "
    "was tested against zero.",
)
MEDIAN_MIRROR_COST = Measure(
    "median_mirror_minus_same_ms",
    "Median RT on mirror minus same trials",
    "ms",
    SLOWER.embed_in(f"{BY_MEDIANS}, mirror pairs were {{}} than same pairs"),
    topic=PAIR,
    method=MEDIAN_METHOD,
)
INTERACTION = make_anova_measure(
    "angle_by_pair_anova",
    "The angle × pair interaction (two-way ANOVA)",
    OutcomePhrases("interacted", "interacted", "did not interact significantly").embed_in("Angle and pair {}"),
    PAIR,
)
MIRROR_SLOPE = Measure(
    "mirror_slope_ms_per_deg",
    "The slope on mirror trials",
    "ms/deg",
    RISE.embed_in("RT on mirror trials {} with angle"),
    topic=PAIR,
)

AXIS_DIFFERENCE = Measure(
    "depth_minus_plane_ms_per_deg",
    "The slope in depth minus that in the picture plane",
    "ms/deg",
    OutcomePhrases("steeper", "shallower", "not significantly steeper or shallower").embed_in(
        "The slope was {} in depth than in the picture plane"
    ),
    topic=AXIS,
    is_key=True,
    method="Each axis had its own intercept, and the two axes' slopes were compared over the angles that both had.",
)
SIGNED_AXIS_DIFFERENCE = replace(  # "Steeper" would be false of a higher slope that is negative.
    AXIS_DIFFERENCE, claims=HIGHER.embed_in("The slope was {} in depth than in the picture plane")
)
EQUIVALENCE = Measure(
    "depth_plane_equivalence",
    "The equivalence of the two slopes",
    "ms/deg",
    OutcomePhrases("lay", "lay", "was not shown to lie").embed_in(
        "The difference between the two slopes {} within the equivalence bound"
    ),
    topic=AXIS,
    method="The equivalence of the two slopes was tested with two one-sided tests, against a stated bound in ms/deg.",
)

QUADRANT_COST = Measure(
    "quadrant_cost_ms",
    "The cost of a further quadrant",
    "ms",
    SLOWER.embed_in("At equal angles, same pairs that lay one quadrant further apart were {}"),
    topic=ANGLE,
    method="For the quadrant hypothesis, same pairs in depth were compared within each angle, by how many quadrants "
    "(centred on azimuths of 0, 90, 180 and 270°) lay between their views.",
)

ERROR_SLOPE = Measure(
    "error_slope_percent_per_deg",
    "The slope of errors",
    "%/deg",
    RISE.embed_in("Errors on same trials {} with angle"),
    topic="Accuracy",
)
MIRROR_ACCURACY = Measure(
    "mirror_minus_same_accuracy",
    "Accuracy on mirror minus same trials",
    PROPORTION,
    HIGHER.embed_in("Accuracy was {} for mirror than for same pairs"),
    topic="Accuracy",
)
RELIABILITY = Measure("slope_reliability", "The split-half reliability of the slope", symbol="r", topic="Reliability")

POOLED_ACTIONS = Measure(
    "actions_pooled", "The mean number of actions on correct same trials", topic=ACTIONS, is_key=True
)
ACTION_SLOPE = Measure(
    "action_slope_per_deg",
    "The slope of actions",
    "actions/deg",
    RISE.embed_in("Actions on same trials {} with angle"),
    topic=ACTIONS,
)
QUADRANT_ACTIONS = Measure(
    "quadrant_cost_actions",
    "The actions for a further quadrant",
    "actions",
    OutcomePhrases("took more", "took fewer", "did not take significantly more or fewer").embed_in(
        "At equal angles, same pairs that lay one quadrant further apart {} actions"
    ),
    topic=ACTIONS,
)
ALIGNED = Measure(
    "aligned_share",
    "The proportion of correct same trials that ended within ±45° of alignment",
    PROPORTION,
    topic=ACTIONS,
    is_key=True,
)
ALIGNED_AFTER = Measure(
    "aligned_share_after_action",
    "The proportion that ended within ±45° of alignment, among those with an action,",
    PROPORTION,
    topic=ACTIONS,
)


def relabel_for_all_pairs(measure: Measure) -> Measure:
    """Return `measure` with no mention of same trials, for data in which `pair` is not recorded."""

    def remove_pair(text: str) -> str:
        return text.replace("correct same trials", "correct trials").replace(" on same trials", "")

    claims = measure.claims and OutcomePhrases(*map(remove_pair, measure.claims))
    return replace(measure, label=remove_pair(measure.label), claims=claims, method=remove_pair(measure.method))
