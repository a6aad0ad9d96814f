"""Download of the public data sets from pinned commits of their authors' repositories."""

import csv
from pathlib import Path

import pooch

from ...core.errors import UserError
from ...core.messages import format_option
from ...core.progress import track_progress

HOST = "https://raw.githubusercontent.com"
COMMITS = {
    "menrot": "rkhz/menrot/f9bc15ba0dbd4de3240b44a08292257db7b7ec25",
    "optimal-mental-rotation": "jhamrick/optimal-mental-rotation/b56044e46604b1e0ce9b87753ecc32632a65338f",
    "multimodal": "lsbuschoff/multimodal/d87bfe017f470e97ba3c79ffd1cf04c962b1ea9f",
}
FILE_LIST_PATH = Path(__file__).with_name("files.csv")  # a file with no hash there is pinned by its commit alone


def download_datasets() -> Path:
    """Download each file that is not yet in the user's cache, and return the directory that holds all data sets."""
    cache_directory = Path(pooch.os_cache("cubeturn")) / "public-data"
    pooch.get_logger().setLevel("WARNING")  # At its default level, pooch logs three lines per file.
    entries = list(csv.DictReader(FILE_LIST_PATH.read_text("utf-8").splitlines()))
    for entry in track_progress(entries, "Fetching the public data"):
        url = f"{HOST}/{COMMITS[entry['repository']]}/{entry['path']}"
        path = cache_directory / entry["repository"] / entry["path"]
        try:
            pooch.retrieve(url, entry["sha256"] or None, path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = "it is not the file that was published" if "hash" in str(error) else type(error).__name__
            raise UserError(
                f"Could not fetch {url} ({cause}). Try again, or pass a directory that has the data to "
                f"{format_option('data')}."
            ) from None
    return cache_directory
