"""The `Task` record, which holds everything specific to a task. The engines receive one, and never test its name."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .columns import Column
from .errors import UserError
from .keys import PLACEHOLDER, get_button_name
from .procedure import Procedure

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray
    from pandas import DataFrame
    from PIL.Image import Image

# Aliases are evaluated lazily, so `inspect.signature(Task)` and `help` work without importing these libraries.
type Rng = Generator
type Array = NDArray[Any]
type Table = DataFrame
type PillowImage = Image

# Classes of higher layers, which core cannot import. The parts and their callers annotate them exactly.
type AnyDesign = Any  # The task's subclass of `Design`.
type AnyBank = Any  # stimuli.banks.bank.Bank
type AnyBankPlan = Any  # stimuli.banks.plan.BankPlan
type AnyShapes = Any  # stimuli.rotated.shapes.Shapes
type AnyMesh = Any  # trimesh.Trimesh
type AnyStage = Any  # experiments.scripts.stage.Stage
type AnyResponse = Any  # The return value of `Stage.await_answer`.
type AnyScorer = Any  # model.scoring.interface.Scorer
type AnyAnalysisSpec = Any  # analysis.tasks.specification.AnalysisSpec

type MethodsText = str | Callable[[Mapping[str, Any]], str]  # A template over the settings, or a function of them.

IDENTIFIER_PATTERN = re.compile(r"[a-z][a-z0-9_]*")
TASK_NAME_PATTERN = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
SHARED_MARKERS = {"fixation": 1, "stimulus": 4, "feedback": 5, "blank": 6, "timeout": 15, "check": 99}
FIRST_ANSWER_MARKER = 21


@dataclass(frozen=True)
class StimulusFamily:
    """A type of rendered stimulus. Its functions take a bank and an image name, or an image's manifest labels."""

    name: str = ""
    description: MethodsText = ""  # For the Methods, from the bank's settings.
    # Renders a missing image again.
    redraw: Callable[[AnyDesign, Mapping[str, Any]], Array] | None = None
    # Returns the name of the image's object, and a function that creates its mesh.
    mesh: Callable[[AnyBank, str], tuple[str, Callable[[], AnyMesh]]] | None = None
    # Takes the study directory, and returns the objects for any task's `plan_shapes`.
    shapes: Callable[[AnyDesign, Path, Rng], AnyShapes] | None = None
    # Returns a function from degrees to the image rotated in depth.
    rotate: Callable[[AnyBank, str], Callable[[float], PillowImage]] | None = None
    settings: tuple[str, ...] = ()  # Bank settings that apply only to the families that list them.
    has_depth: bool = True
    reads_files: bool = False  # User files may have changed since the bank was built.


@dataclass(frozen=True)
class Task:
    """Everything that is specific to one task. The manual's page "Your own task" explains an example.

    Parameters
    ----------
    name
        The name in `study.toml` and in every table: lowercase letters, digits and hyphens.
    title
        The heading in the report.
    answers
        The possible responses. `settings` has a key for each, named `ANSWER_key`.
    settings
        The task's section of the study file: a subclass of `Procedure`.
    pictures
        The trial columns that name an image.
    plan
        `plan(design, rng)` returns a `BankPlan`: the pool of trials, and a function that renders each image.
    present
        `present(stage, trial)` runs one trial, and returns the response and a dict of any additional columns.
    columns
        The trial columns in addition to those of every task.
    factors
        The `columns` that are crossed with the answer, in each participant's sample of trials and in the analysis.
    answer_column
        The column that holds the correct response, if it is not named `answer`.
    chance
        The proportion correct expected from guessing. The default is one over the number of answers.
    markers
        The marker codes of the task's screens and answers. By default, the answers are 21, 22 and so on.
    grid
        The number of images per row and per column on the screen with the most images.
    question, procedure
        For the Methods: what participants did, and the sequence of a trial. `procedure` may name settings in braces,
        or be a function of the recorded settings.
    choose
        `choose(features)` returns a model's response, from its features for each of the trial's images. Without it,
        a task with an image `sample` and an image for each answer chooses the one nearest to the sample.
    spread
        Column names. The first that a pool has is distributed evenly in each participant's sample of trials.
    unstored
        Columns of the pool that are omitted from the response table.
    aliases
        The task's names in other programs' files.
    screens_accuracy
        Whether participants are excluded for low accuracy by default. False if accuracy is the task's outcome.
    families, plan_shapes, own_pictures, nuisances, examples, scorer, analysis, adapt
        Extension points that the bundled tasks use: the stimulus families, of which the first is the default; the
        planners for a family's shapes and for custom images; trial measures that should not covary with a factor;
        images for the instructions; how a model performs the task; the statistics; and `adapt(task, procedure)`,
        for a task whose answers are named by the study.
    """

    name: str
    title: str
    answers: tuple[str, ...]
    settings: type[Procedure]
    pictures: tuple[str, ...]
    plan: Callable[[AnyDesign, Rng], AnyBankPlan]
    present: Callable[[AnyStage, Mapping[str, Any]], tuple[AnyResponse, dict[str, Any]]]
    columns: Mapping[str, Column] = field(default_factory=dict)
    factors: tuple[str, ...] = ()
    answer_column: str = "answer"
    chance: float | None = None
    markers: Mapping[str, int] = field(default_factory=dict)
    grid: tuple[int, int] = (2, 1)
    question: str = "did the task"
    procedure: MethodsText = ""
    choose: Callable[[Mapping[str, Array]], str | None] | None = None
    spread: tuple[str, ...] = ()
    unstored: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    screens_accuracy: bool = True
    families: tuple[StimulusFamily, ...] = (StimulusFamily(),)
    plan_shapes: Callable[[AnyDesign, Rng, AnyShapes], AnyBankPlan] | None = None
    own_pictures: Callable[[Task, AnyDesign, Path], AnyBankPlan] | None = None
    nuisances: Callable[[AnyBank], tuple[str, Table]] | None = None
    examples: Callable[[AnyBank], Iterable[tuple[str, PillowImage]]] | None = None
    scorer: Callable[[Task], AnyScorer] | None = None
    analysis: Callable[[Task], AnyAnalysisSpec] | None = None
    adapt: Callable[[Task, Any], Task] | None = None

    def __post_init__(self) -> None:
        if errors := list(self._find_errors()):
            raise UserError(f"The task {self.name!r} cannot be used: {'; '.join(errors)}.")

    def _find_errors(self) -> Iterator[str]:
        if not TASK_NAME_PATTERN.fullmatch(self.name):
            yield "name may contain only lowercase letters, digits and hyphens"
        if len(set(self.answers)) < max(2, len(self.answers)):
            yield f"answers must be two or more distinct values, got {self.answers}"
        identifiers = (*self.answers, *self.columns, *self.pictures)
        if invalid_names := [name for name in identifiers if not IDENTIFIER_PATTERN.fullmatch(name)]:
            yield f"{invalid_names} may contain only lowercase letters, digits and _"
        answers_without_key = [answer for answer in self.answers if f"{answer}_key" not in self.settings.model_fields]
        if answers_without_key and not self.adapt:
            yield f"its settings lack a key for {answers_without_key}, as in left_key"
        if missing_columns := [name for name in self.crossed_factors if name not in {*self.columns, "answer"}]:
            yield f"its columns lack {missing_columns}"
        if not 0 < self.chance_level < 1:
            yield f"chance must be between 0 and 1, got {self.chance}"
        if invalid_codes := [code for code in self.markers.values() if not 0 < code < 256]:
            yield f"marker codes must be from 1 to 255, got {invalid_codes}"

    @property
    def crossed_factors(self) -> tuple[str, ...]:
        """The columns that the design crosses, starting with `answer_column`."""
        return (self.answer_column, *self.factors)

    @property
    def chance_level(self) -> float:
        return 1 / max(len(self.answers), 2) if self.chance is None else self.chance

    @property
    def marker_codes(self) -> dict[str, int]:
        answer_codes = {answer: code for code, answer in enumerate(self.answers, FIRST_ANSWER_MARKER)}
        return SHARED_MARKERS | answer_codes | dict(self.markers)

    def get_family(self, design: Mapping[str, Any]) -> StimulusFamily:
        """Return the family that the bank settings `design` name, or else the default one."""
        return next((family for family in self.families if family.name == design.get("family")), self.families[0])

    def get_keys(self, procedure: Procedure, swapped: bool = False) -> dict[str, str]:
        """Return one participant's key for each answer, and for any other input of the task."""
        keys = procedure.get_keys()
        if not procedure.uses_keys:
            keys |= {answer: get_button_name(index) for index, answer in enumerate(self.answers)}
        if swapped and procedure.swaps_keys:
            keys |= {answer: keys[other] for answer, other in zip(self.answers, self.answers[::-1], strict=True)}
        return keys

    def get_answer_keys(self, procedure: Procedure, swapped: bool = False) -> dict[str, str]:
        """Return the answer for each response key."""
        keys = self.get_keys(procedure, swapped)
        return {keys[answer]: answer for answer in self.answers}

    def has_misleading_key_text(self, procedure: Procedure) -> bool:
        """Return True if the texts would not tell participants with swapped keys their actual mapping."""
        if not (procedure.swaps_keys and procedure.uses_keys):
            return False
        texts = [" ".join(procedure.displayed_pages), procedure.displayed_reminder]
        literal_texts = [text for text in texts if not set(self.answers) <= set(PLACEHOLDER.findall(text))]
        keys = self.get_answer_keys(procedure)
        return len(literal_texts) == len(texts) or any(_contains_all_words(text, keys) for text in literal_texts)


def _contains_all_words(text: str, words: Iterable[str]) -> bool:
    return all(re.search(rf"(?<![\w']){word}(?![\w'])", text, re.IGNORECASE | re.ASCII) for word in words)
