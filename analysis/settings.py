"""The `[analysis]` section of the study file."""

from pydantic import Field

from ..core.settings import Settings

MAX_EQUIVALENCE_BOUND = 1000  # ms/deg


class AnalysisSettings(Settings):
    """The planned analysis. Set it before you collect data."""

    equivalence_bound: float = Field(
        0,
        ge=0,
        lt=MAX_EQUIVALENCE_BOUND,
        description="The smallest difference of interest between the slopes in depth and in the picture plane, in "
        "ms/deg. 0 skips the equivalence test",
    )
