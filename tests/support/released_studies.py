"""The studies that earlier releases stored. Their responses are synthetic: a script pressed the keys."""

import tarfile

from .paths import ROOT


def extract_released_study(format_version, output_directory):
    """Extract the study of `format_version` into `output_directory`, and return the study's directory."""
    with tarfile.open(ROOT / "tests" / "released" / f"format-{format_version}.tar.gz") as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory / "released"
