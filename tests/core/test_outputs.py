"""Every command writes its files through an Output, which must never cost the user a file."""

import errno
import json
import os
import shutil
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from snapshots import snapshot

from harness import HarnessError
from harness.core import transaction
from harness.core.outputs import RECORD, Output
from harness.core.transaction import STAGING, locked

OLD = {"figures/old.svg": b"old", "page.md": b"old page\n", "results.json": b"old results"}
NEW = {
    "figures/new.svg": b"new",
    "tables/a.csv": b"a",
    "page.md": b"new page",
    "results.json": b"new results",
}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links and locks")


def output(folder="out", title="report", names=("page.md", "results.json"), **options):
    """Return an Output that recognises no file by its content."""
    return Output(Path(folder), title, names, lambda _: [], **options)


def act_as_the_user(path, action, content):
    """Delete the file, and then for the actions "write" and "link" put a new one in its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if action == "write":
        path.write_bytes(content)
    elif action == "link":
        path.symlink_to(Path("target").absolute())


@posix_only
@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_user_does_in_between_their_files_stay_and_only_a_clash_refuses(seed):
    """A user and two outputs take random turns in one folder, while the test tracks who owns each file."""
    rng = np.random.default_rng(seed)
    names = ["a", "b", "c", "sub/a", "sub/b", "other/a"]
    owners = {}  # A file's owner is "user", or the title of the output that wrote it.
    Path("target").write_text("elsewhere")
    for step in range(30):
        content = f"step {step}".encode()
        actor = str(rng.choice(["user", "first", "second"]))
        if actor == "user":
            name = str(rng.choice(names))
            action = rng.choice(["write", "link", "delete", "delete"])
            act_as_the_user(Path("out", name), action, content)
            if action == "delete":
                owners.pop(name, None)
            else:
                owners[name] = "user"
            continue

        files = {str(name): content for name in rng.choice(names, 2, replace=False)}
        expected = snapshot("out", hidden=False)
        clashes = [name for name in files if name in owners and owners[name] != actor]
        if clashes:
            with pytest.raises(HarnessError) as refusal:
                output(title=actor).replace(files)
            assert all(str(Path("out", name)) in str(refusal.value) for name in clashes)
        else:
            output(title=actor).replace(files)
            expected = {name: data for name, data in expected.items() if owners[name] != actor} | files
            owners = {name: actor if name in files else owners[name] for name in expected}
        assert snapshot("out", hidden=False) == expected
        assert Path("target").read_text() == "elsewhere"


def test_an_edited_file_is_the_users_but_other_line_endings_are_no_edit():
    output().replace(OLD)
    Path("out/page.md").write_bytes(b"old page\r\n")
    output().claim()
    Path("out/figures/old.svg").write_text("retouched")
    with pytest.raises(HarnessError, match=r"old\.svg \(edited"):
        output().claim()
    output().replace(NEW)
    assert snapshot("out", hidden=False) == NEW | {"figures/old.svg": b"retouched"}


@posix_only
def test_overwrite_replaces_a_link_itself_and_never_an_input_or_a_folder():
    Path("out/results.json").mkdir(parents=True)
    Path("target").write_text("mine")
    Path("out/page.md").symlink_to("../target")
    with pytest.raises(HarnessError, match=r"page\.md \(an input.*results\.json \(a folder"):
        output(overwrite=True, inputs=[Path("target")]).claim()
    output(overwrite=True).replace({"page.md": b"new"})
    assert Path("target").read_text() == "mine"
    assert Path("out/page.md").read_text() == "new"


@posix_only
def test_the_folder_may_be_a_link_but_nothing_is_written_through_a_link_inside_it():
    Path("real").mkdir()
    Path("out").symlink_to("real")
    output().replace(OLD)
    Path("real/figures").rename("paper")
    Path("real/figures").symlink_to("../paper")
    with pytest.raises(HarnessError, match=r"figures \(not a plain folder"):
        output().replace(NEW)
    assert snapshot("paper") == {"old.svg": b"old"}


@pytest.mark.parametrize("name", ["tables/a.csv", "page.md", "figures/old.svg"])
def test_a_file_that_is_saved_while_the_new_ones_are_written_stays(name, monkeypatch):
    output().replace(OLD)
    Path("out/tables").mkdir()
    monkeypatch.setattr(os, "fsync", lambda _: Path("out", name).write_text("mine"))
    with pytest.raises(HarnessError, match="just changed"):
        output().replace(NEW)
    assert snapshot("out", hidden=False) == OLD | {name: b"mine"}


def test_a_full_disk_leaves_the_old_files_and_nothing_else(monkeypatch):
    output().replace(OLD)
    before = snapshot("out")
    disk_full = OSError(errno.ENOSPC, "No space left on device")
    for files_that_fit in range(len(NEW) + 2):  # The record and the plan are written too.
        monkeypatch.setattr(os, "fsync", Mock(side_effect=[None] * files_that_fit + [disk_full]))
        with pytest.raises(HarnessError, match="No space left"):
            output().replace(NEW)
        assert snapshot("out") == before


def states_at_every_line(work):
    """Run `work`, and return a copy of the folder for each state in which a kill could have left it."""
    states = []

    def copy_if_new(frame, event, argument):
        """Copy the folder if it has changed. Python calls this before each line of the transaction."""
        if frame.f_code.co_filename != transaction.__file__:
            return None
        state = snapshot("out")
        if state not in states:
            shutil.copytree("out", f"killed-{len(states)}")
            states.append(state)
        return copy_if_new

    previous = sys.gettrace()
    sys.settrace(copy_if_new)
    try:
        work()
    finally:
        sys.settrace(previous)
    return [Path(f"killed-{number}") for number in range(len(states))]


def test_after_a_kill_at_any_line_the_next_command_finds_the_old_files_or_the_new_and_no_others():
    output().replace(OLD)
    outcomes = []
    for folder in states_at_every_line(lambda: output().replace(NEW)):
        after_kill = snapshot(folder, hidden=False)
        assert after_kill["results.json"] == OLD["results.json"] or after_kill.items() >= NEW.items()
        output(folder).claim()
        outcomes.append([OLD, NEW].index(snapshot(folder, hidden=False)))
        assert [path.name for path in folder.glob(".*")] == [RECORD]
    # An early kill leaves the old files (0), and every kill from the commit on leaves the new ones (1).
    assert outcomes == sorted(outcomes)
    assert outcomes.count(0) > 5
    assert outcomes.count(1) > 5


def test_finishing_after_a_kill_spares_what_the_user_has_saved_since():
    output().replace(OLD)
    states = states_at_every_line(lambda: output().replace(NEW))
    folder = next(state for state in states if (state / STAGING / "plan.json").exists())
    users_files = dict.fromkeys(["page.md", "figures/old.svg"], b"mine")
    for name, data in users_files.items():
        (folder / name).write_bytes(data)
    with locked(folder):
        assert snapshot(folder, hidden=False) == NEW | users_files


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b'{"outputs": 3}', b"\xff", "leads outside"])
def test_a_damaged_record_proves_nothing(damage):
    output().replace(OLD)
    Path("mine").write_text("mine")
    if damage == "leads outside":
        record = {"outputs": {"report": {"../mine": transaction.fingerprint_of(b"mine")}}}
        damage = json.dumps(record).encode()
    Path("out", RECORD).write_bytes(damage)
    with pytest.raises(HarnessError, match="not written by this command"):
        output().replace(NEW)
    Output(Path("out"), "report", [], lambda _: list(OLD)).replace(NEW)
    assert snapshot("out", hidden=False) == NEW
    assert snapshot("out/.nas-harness-replaced-1") == OLD
    assert Path("mine").exists()


def test_a_partial_file_of_a_killed_process_is_removed_and_a_users_is_not():
    Path("out").mkdir()
    for name in (f".{'a' * 32}.partial", ".mine.partial"):
        Path("out", name).touch()
        os.utime(Path("out", name), (0, 0))
    output().replace(OLD)
    assert [path.name for path in Path("out").glob(".*.partial")] == [".mine.partial"]


@posix_only
def test_commands_that_share_a_folder_take_turns():
    def write(title):
        for step in range(10):
            output(title=title).replace({f"{title}-{step}": b"", title: str(step).encode()})

    threads = [threading.Thread(target=write, args=(title,)) for title in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    last_files = {"a": b"9", "b": b"9", "c": b"9", "a-9": b"", "b-9": b"", "c-9": b""}
    assert snapshot("out", hidden=False) == last_files
