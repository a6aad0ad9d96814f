"""Progress bars for long operations, on standard error."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import track


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    return track(items, description=description, total=total, console=Console(stderr=True))
