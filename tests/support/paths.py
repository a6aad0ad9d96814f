"""Locations in the checkout that tests read."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_DIRECTORY = ROOT.parent / "shared"
