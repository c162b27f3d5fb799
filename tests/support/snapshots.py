"""A snapshot records what a folder holds, so that a test can compare it before and after a command."""

from pathlib import Path


def snapshot(folder, hidden=True):
    """Return each file's bytes, or each link's target, by its path from the folder.

    With `hidden=False`, paths that start with a dot are left out.
    """
    contents = {}
    for path in Path(folder).rglob("*"):
        name = path.relative_to(folder).as_posix()
        if hidden or not name.startswith("."):
            if path.is_symlink():
                contents[name] = path.readlink()
            elif path.is_file():
                contents[name] = path.read_bytes()
    return contents
