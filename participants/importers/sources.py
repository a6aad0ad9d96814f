"""Resolution of an import's arguments (paths, directories, wildcards and URLs) to local files."""

import glob
import urllib.request
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ...core.errors import UserError
from ...core.files import is_system_file, make_slug
from ...core.tables.limits import MAX_BYTES, check_size
from ...core.tables.readers import SUFFIXES

UNSUPPORTED_WORKBOOK_SUFFIXES = (
    ".xls",
    ".ods",
)  # These are listed, so that the reader's error says how to convert them.
STUDY_DIRECTORIES = ("participants", "models", "trials", "banks", "report")
TIMEOUT_SECONDS = 30


def list_files(sources: Iterable[str | Path], download_directory: Path, study: Path) -> list[Path]:
    """Return the distinct files of `sources`, in order. A URL is saved under `download_directory`.

    The files that `study` stores are never taken from a directory.
    """
    files: dict[Path, Path] = {}
    for index, source in enumerate(map(str, sources)):
        if source.lower().startswith(("http://", "https://")):
            paths = [_download_file(source, download_directory / str(index))]
        else:
            paths = list(_expand_path(Path(source), study.resolve()))
        if not paths:
            raise UserError(f"There is no table ({', '.join(SUFFIXES)}) at {source}. Check its name and directory.")
        files |= {path.resolve(): path for path in paths}
    return list(files.values())


def _expand_path(path: Path, study: Path) -> Iterator[Path]:
    """Yield the files that `path` names: itself, the tables in the directory, or the matches of its wildcards."""
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            is_hidden = any(map(is_system_file, file.relative_to(path).parts))
            is_stored = any(file.resolve().is_relative_to(study / name) for name in STUDY_DIRECTORIES)
            if (
                file.suffix.lower() in (*SUFFIXES, *UNSUPPORTED_WORKBOOK_SUFFIXES)
                and file.is_file()
                and not (is_hidden or is_stored)
            ):
                yield file
    elif path.exists():
        yield path
    else:
        yield from map(Path, sorted(glob.glob(str(path))))  # noqa: PTH207 (Path.glob takes no absolute pattern)


def _download_file(url: str, directory: Path) -> Path:
    """Save `url` in the new `directory`, and return its path. Raises `UserError` if it is HTML or incomplete."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            if response.headers.get_content_type() == "text/html":
                raise UserError(f"{url} is a web page, not a table. Pass the URL of the raw file.")
            content_length = int(response.headers.get("Content-Length", 0))
            check_size(url, content_length)
            content = response.read(content_length or MAX_BYTES + 1)
            name = response.headers.get_filename() or unquote(urlsplit(response.url).path)
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"Could not fetch {url} ({error}). Check the URL, or download the file.") from None
    if len(content) < content_length:
        raise UserError(f"The download of {url} was interrupted after {len(content):,} bytes. Try again.")
    directory.mkdir()
    path = directory / (make_slug(Path(name).name) or "download.csv")
    path.write_bytes(content)
    return path
