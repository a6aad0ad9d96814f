"""The measures of the match-to-sample task."""

from ...statistics.measures import BY_MEDIANS, HIGHER, MEDIAN_METHOD, PROPORTION, SLOWER, Measure, OutcomePhrases

STABILITY = "Stability"
SIMILARITY = "Similarity"
SAME_CONDITION = "when the distractor had the sample's stability"
DISTANCE_PHRASES = OutcomePhrases("further apart", "closer together", "neither significantly closer nor further apart")

EFFECT = Measure(
    "stability_effect_ms",
    "RT on same minus different trials",
    "ms",
    SLOWER.embed_in(f"Correct responses were {{}} {SAME_CONDITION}"),
    topic=STABILITY,
    method="The distractor had either the sample's stability (same) or the other (different). Mean RT on correct "
    "trials of the two kinds was compared within each cell of the design, and each observer's mean difference was "
    "tested against zero.",
    short_label="the stability effect",
)
MEDIAN_EFFECT = Measure(
    "median_stability_effect_ms",
    "Median RT on same minus different trials",
    "ms",
    SLOWER.embed_in(f"{BY_MEDIANS}, responses were {{}} {SAME_CONDITION}"),
    topic=STABILITY,
    method=MEDIAN_METHOD,
)
OVER_ITEMS = Measure(
    "stability_effect_items_ms",
    "The stability effect over items",
    "ms",
    SLOWER.embed_in("Over items, same trials were {} than different trials"),
    topic=STABILITY,
    is_key=True,
    method="The effect was tested over items too, with Welch's test.",
)
DISTANCE = Measure(
    "feature_distance_effect",
    "Feature distance on same minus different trials",
    claims=DISTANCE_PHRASES.embed_in(f"The model put the two towers {{}} {SAME_CONDITION}"),
    topic=STABILITY,
    is_key=True,
)
INTERACTION = Measure(
    "stability_by_distractor_ms",
    "The sample stability × distractor interaction",
    "ms",
    HIGHER.embed_in("The same-minus-different effect was {} for stable than for unstable samples"),
    topic=SIMILARITY,
)
CONTROLLED = Measure(
    "stability_effect_controlled_ms",
    "The stability effect with similarity controlled",
    "ms",
    SLOWER.embed_in("With {{covariates}} controlled, same trials were {} than different trials"),
    topic=SIMILARITY,
    is_key=True,
    method="The controlled effect was adjusted by a regression of each observer's RT on {covariates}, within cells.",
)
DISTANCE_CONTROLLED = Measure(
    "feature_distance_effect_controlled",
    "The effect on feature distance with similarity controlled",
    claims=DISTANCE_PHRASES.embed_in("With {{covariates}} controlled, the towers of same trials were {}"),
    symbol="b",
    topic=SIMILARITY,
    is_key=True,
)
ON_ACCURACY = Measure(
    "stability_effect_accuracy",
    "Accuracy on same minus different trials",
    PROPORTION,
    HIGHER.embed_in(f"Accuracy was {{}} {SAME_CONDITION}"),
    topic="Accuracy",
)
RELIABILITY = Measure(
    "stability_effect_reliability",
    "The split-half reliability of the stability effect",
    symbol="r",
    topic="Reliability",
)
