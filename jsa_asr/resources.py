"""Where `conf/`, `recipes/` and `local/` are found."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def search_path(folder: str) -> list[Path]:
    """The user's `folder` in the working directory, then ours: inside a wheel, or beside the package in a checkout."""
    shipped = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
    return [Path.cwd() / folder, shipped / folder]
