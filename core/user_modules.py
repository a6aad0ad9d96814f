"""Running a user's Python file or module: a task, or a model."""

import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from .errors import UserError
from .files import hash_file, hash_record

LIBRARY_DIRECTORIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


@dataclass
class _LoadedUserCode:
    """The state of the most recently loaded user code."""

    directory: Path | None = None
    added_to_path: bool = False
    earlier_modules: set[str] = field(default_factory=set)
    loaded_modules: set[str] = field(default_factory=set)  # Modules that were imported during loading.

    def find_modules(self) -> dict[str, Path]:
        """Return the files of its modules by name, including later imports and excluding installed libraries."""
        return {
            name: file
            for name, module in list(sys.modules.items())
            if (file := _get_user_source_file(module)) and self._is_user_module(name, file)
        }

    def _is_user_module(self, name: str, file: Path) -> bool:
        if name in self.earlier_modules or name.partition(".")[0] == "cubeturn":
            return False
        return name in self.loaded_modules or bool(self.directory and file.is_relative_to(self.directory))


_current_code = _LoadedUserCode()


def run_file(path: Path) -> ModuleType:
    """Execute `path`, and reimport its sibling modules: in a notebook, they may have been edited since."""
    spec = importlib.util.spec_from_file_location(f"cubeturn_user_{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}", path)
    if not path.is_file() or spec is None:
        raise UserError(f"There is no file {path}. Check its name and directory.")
    with _use_import_directory(path.resolve().parent):
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def import_module(name: str) -> ModuleType:
    """Import the module `name`, from the installed packages or the working directory, as `python -m` would."""
    importlib.invalidate_caches()
    try:
        # The working directory may be an untrusted study, so it joins sys.path only if it holds the named module.
        is_local = PathFinder.find_spec(name.partition(".")[0], [str(Path.cwd())]) is not None
        with _use_import_directory(Path.cwd(), add_to_path=is_local):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"{name} cannot be imported: {error}. Install that, or give the path of a .py file.") from None


def list_imported_files() -> list[Path]:
    """Return the source files that the last user program has imported from its own directory, at any depth."""
    directory = _current_code.directory
    return [file for file in _current_code.find_modules().values() if directory and file.is_relative_to(directory)]


def hash_imported_code() -> str:
    """Return a hash of the last user program's modules, except for installed libraries."""
    return hash_record(sorted(map(hash_file, _current_code.find_modules().values())))


@contextmanager
def _use_import_directory(directory: Path, add_to_path: bool = True) -> Iterator[None]:
    """Unload the previous user code, and track the modules that the block imports from `directory`."""
    global _current_code
    for name, file in _current_code.find_modules().items():
        del sys.modules[name]
        with suppress(OSError):  # Python reuses bytecode if the source has the same size and mtime in seconds.
            Path(importlib.util.cache_from_source(str(file))).unlink()
    if _current_code.added_to_path and str(_current_code.directory) in sys.path:
        sys.path.remove(str(_current_code.directory))
    _current_code = _LoadedUserCode(directory, add_to_path and str(directory) not in sys.path, set(sys.modules))
    if _current_code.added_to_path:  # It stays on the path, for imports inside the user's functions.
        sys.path.append(str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _current_code.loaded_modules = set(sys.modules) - _current_code.earlier_modules


def _get_user_source_file(module: object) -> Path | None:
    # Read __dict__ directly: some modules return a value for any attribute, or import lazily on access.
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return (
        Path(file)
        if file.endswith(".py") and not file.startswith(LIBRARY_DIRECTORIES) and Path(file).is_file()
        else None
    )
