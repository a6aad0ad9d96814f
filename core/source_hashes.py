"""Hashes of a custom task's source files, by which a change to its code is detected."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path


def hash_source_files(files: Iterable[Path], import_root: Path, package: str | None = None) -> dict[str, str]:
    """Return the SHA-256 of `files` and of all that they import from `import_root`, by path relative to it.

    Imports are read from the syntax tree, so those inside functions count before they have run. Line endings and a
    byte order mark do not affect a hash. If `package` is set, only imports from that top-level package are followed.
    """
    hashes: dict[str, str] = {}
    pending = list(files)
    while pending:
        file = pending.pop()
        relative_path = file.relative_to(import_root)
        if relative_path.as_posix() in hashes:
            continue
        source = b"\n".join(file.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines())
        hashes[relative_path.as_posix()] = hashlib.sha256(source).hexdigest()
        for name_parts in _list_imports(source, relative_path.parent.parts):
            if package is None or name_parts[:1] == (package,):
                pending += _find_module_files(name_parts, import_root)
    return dict(sorted(hashes.items()))


def _list_imports(source: bytes, package_parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the parts of each absolute name that `source`, a module of the package `package_parts`, may import."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Python reports it if the module is ever imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_parts = package_parts[: len(package_parts) - node.level + 1] if node.level else ()
            module_parts = node.module.split(".") if node.module else []
            yield from ((*base_parts, *module_parts, alias.name) for alias in node.names)


def _find_module_files(name_parts: tuple[str, ...], import_root: Path) -> Iterator[Path]:
    """Yield the source files under `import_root` of the module `name_parts` and of its parent packages."""
    for depth in range(1, len(name_parts) + 1):
        path = import_root.joinpath(*name_parts[:depth])
        candidates = (path / "__init__.py", path.with_name(f"{path.name}.py"))
        yield from (candidate for candidate in candidates if _is_file_with_exact_case(candidate))


def _is_file_with_exact_case(file: Path) -> bool:
    """Return True if `file` exists in this case. Imports are case-sensitive even if the file system is not."""
    return file.is_file() and file.name in {sibling.name for sibling in file.parent.iterdir()}
