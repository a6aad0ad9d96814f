"""The definition of a measure in `results.csv`, and the measures that all tasks share."""

from dataclasses import dataclass
from typing import NamedTuple

from ...core.messages import lowercase_first

PROPORTION = "proportion"


class OutcomePhrases(NamedTuple):
    """Phrases for a result that is significantly above its null value, significantly below it, or neither."""

    above: str
    below: str
    neither: str

    def embed_in(self, template: str) -> OutcomePhrases:
        """Return the phrases inserted at the `{}` of `template`."""
        return OutcomePhrases(*(template.format(phrase) for phrase in self))


@dataclass(frozen=True)
class Measure:
    """A reported quantity: its `name` in `results.csv`, and its wording in the report."""

    name: str
    label: str
    unit: str = ""
    claims: OutcomePhrases | None = None
    symbol: str = "M"
    topic: str = ""  # the heading of the paragraph that reports it; empty if it is only tabulated
    is_key: bool = False  # True if the findings include it, in addition to the headline results
    method: str = ""  # the sentence for the Methods, used if the measure was tested
    short_label: str = ""  # replaces `label` as the subject of a sentence
    estimator: str = ""  # the basis of a design's score, if it is adjusted for timeouts

    @property
    def noun(self) -> str:
        """The measure's name within a sentence."""
        return self.short_label or lowercase_first(self.label)

    @property
    def is_rt_based(self) -> bool:
        """True if the measure is an RT, or a difference or slope of RTs."""
        return self.unit.startswith("ms")

    @property
    def is_bounded(self) -> bool:
        """True if the absolute value cannot exceed 1."""
        return self.symbol not in ("M", "b", "difference")


RISE = OutcomePhrases("rose", "fell", "showed no significant linear change")
SLOWER = OutcomePhrases("slower", "faster", "not significantly slower or faster")
HIGHER = OutcomePhrases("higher", "lower", "not significantly higher or lower")
SIGN = OutcomePhrases("positive", "negative", "not significant")
AN_EFFECT = OutcomePhrases("an", "an", "no significant")
ANOVA_METHOD = (
    "ANOVAs were on cell means, with Greenhouse-Geisser corrected p values beside the uncorrected degrees of freedom."
)
BY_MEDIANS = "By cell medians that count time-outs as slowest"
MEDIAN_METHOD = (
    "Because of the time-outs, cell medians were analysed too, in which a time-out counted as the slowest response."
)


def make_anova_measure(name: str, label: str, claims: OutcomePhrases, topic: str) -> Measure:
    return Measure(name, label, "", claims, "ηp²", topic, method=ANOVA_METHOD)


def make_sphericity_measure(measure: Measure) -> Measure:
    claims = OutcomePhrases("violated", "violated", "not rejected").embed_in("Sphericity was {}")
    label = f"Mauchly's test for {lowercase_first(measure.label)}"
    return Measure(f"{measure.name}_sphericity", label, "", claims, "W", measure.topic)


ACCURACY = Measure(
    "accuracy",
    "Accuracy",
    PROPORTION,
    OutcomePhrases("above", "below", "not significantly different from").embed_in("Accuracy was {} chance"),
    topic="Accuracy",
    method="Each observer's accuracy was compared with chance in a t test.",
)
SPEED_ACCURACY = Measure(
    "speed_accuracy_r",
    "The correlation of observers' RT with their accuracy",
    claims=OutcomePhrases(
        "Slower observers were more accurate (a speed-accuracy trade-off)",
        "Slower observers were less accurate",
        "No significant speed-accuracy trade-off appeared across observers",
    ),
    symbol="r",
    topic="Accuracy",
)
TIMEOUT_RATE = Measure("timeout_rate", "The time-out rate", PROPORTION)
CELL_ACCURACY = Measure("cell_accuracy", "Accuracy in a condition", PROPORTION)
MEAN_RT = Measure("mean_rt_ms", "RT of correct trials in a condition", "ms", short_label="mean RT")
MEAN_ACTIONS = Measure("mean_actions", "The mean number of actions on correct trials")
MEAN_ROTATION = Measure("mean_degrees_turned", "The mean rotation on correct trials", "deg")

SHARED_MODEL = Measure("shared_accuracy_model", "The model's accuracy on each participant's trials", PROPORTION)
SHARED_HUMAN = Measure("shared_accuracy_people", "Human accuracy on the trials that the model responded to", PROPORTION)
KAPPA = Measure("error_consistency", "Error consistency (κ) of the model with a participant", symbol="r")
KAPPA_HUMAN = Measure("error_consistency_people", "Error consistency (κ) of two participants", symbol="r")
ITEM_R = Measure("item_rt_r", "The correlation over items of the model's effort with human RT", symbol="r")
ITEM_CEILING = Measure("item_rt_ceiling", "The noise ceiling of participants' RT over items", symbol="r")
PARTIAL_R = Measure("item_rt_partial_r", "The correlation of effort with RT within the cells of the design", symbol="r")
PARTIAL_CEILING = Measure(
    "item_rt_partial_ceiling", "The noise ceiling of RT within the cells of the design", symbol="r"
)
CHOICE_R = Measure(
    "item_response_r", "The correlation over items of the model's probability with human responses", symbol="r"
)
CHOICE_CEILING = Measure("item_response_ceiling", "The noise ceiling of the responses over items", symbol="r")
PARTIAL_CHOICE_R = Measure(
    "item_response_partial_r", "The correlation with human responses within the cells of the design", symbol="r"
)
PARTIAL_CHOICE_CEILING = Measure(
    "item_response_partial_ceiling", "The noise ceiling of the responses within the cells of the design", symbol="r"
)
