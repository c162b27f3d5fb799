"""What a folder holds, to compare before and after a command."""

from pathlib import Path


def snapshot(folder, hidden=True):
    """Returns each file's bytes, or each link's target, by its path from the folder."""
    found = {}
    for path in Path(folder).rglob("*"):
        name = path.relative_to(folder).as_posix()
        if hidden or not name.startswith("."):
            if path.is_symlink():
                found[name] = path.readlink()
            elif path.is_file():
                found[name] = path.read_bytes()
    return found
