"""These tests play pull requests on the example repository, with the commands of its own workflows."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml
from blank_figures import save_blank_figures

EXAMPLE = Path(__file__).parent.parent / "examples/proxy-repository"
COMPARE, COMMENT = (
    yaml.safe_load((EXAMPLE / f".github/workflows/{name}.yml").read_text(encoding="utf-8"))
    for name in ("compare", "comment")
)
FAKE_GH = """#!/bin/bash
case "$*" in
  "run download 5 --name comparison --dir artifact") cp -r ../artifact artifact ;;
  "api --paginate repos/owner/name/pulls") cat ../pulls.json ;;
  "api --silent repos/owner/name/issues/"*"/comments --field body=@comment.md")
    cp comment.md "../posted/$(basename "$(dirname "$3")")" ;;
  *) exit 1 ;;
esac
"""
"""This script stands in for GitHub's command. It saves each comment under its pull request's number."""

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("bash", "git", "jq"))),
    reason="needs bash, git and jq, as GitHub's runners have",
)


def bash(script, folder=".", **variables):
    """Run a script until its first error, without the user's Git settings, and return its exit code."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, **variables}
    arguments = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(arguments, cwd=folder, env=environment, check=False).returncode


def merge_pull_request(old_text, new_text):
    """Commit the example, edit its proxy on a branch, and check out the merge of the two, as GitHub does."""
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    setup = "git init -q -b main; git config user.name test; git config user.email test"
    assert bash(f"{setup}; git add .; git commit -qm Start; git switch -qc change") == 0
    Path("proxy.py").write_text(Path("proxy.py").read_text().replace(old_text, new_text))
    # The pull request also lowers the baseline, which must have no say in its own comparison.
    baseline = pd.read_csv("baseline/tables/ranking.csv")
    baseline.assign(kendall=-1, spearman=-1).to_csv("baseline/tables/ranking.csv", index=False)
    assert (
        bash("git commit -qam Change; git switch -q --detach main; git merge -q --no-ff change -m Merge") == 0
    )


def run_compare_workflow(run_step):
    """Run each step of compare.yml that follows the installation, and return the names of those that fail."""
    steps = COMPARE["jobs"]["compare"]["steps"]
    installation = [step.get("name") for step in steps].index("Install nas-harness")
    failed = []
    for step in steps[installation + 1 :]:
        if failed and step.get("if") != "${{ !cancelled() }}":
            continue
        if "run" not in step:
            assert step["uses"].startswith("actions/upload-artifact@")
            assert step["with"]["name"] == "comparison"
            Path("artifact").mkdir()
            shutil.copy(step["with"]["path"], "artifact")
        elif run_step(step["run"]):
            failed.append(step["name"])
    return failed


def run_comment_workflow():
    """Run comment.yml for the commit abc of fork 1, and return the comments by pull request."""
    for folder in ("bin", "posted", "runner"):
        Path(folder).mkdir()
    Path("bin/gh").write_text(FAKE_GH)
    Path("bin/gh").chmod(0o755)
    heads = {7: ("abc", {"id": 1}), 8: ("def", {"id": 1}), 9: ("abc", {"id": 2}), 10: ("abc", None)}
    pulls = [{"number": number, "head": {"sha": sha, "repo": fork}} for number, (sha, fork) in heads.items()]
    Path("pulls.json").write_text(json.dumps(pulls))
    values = {
        "${{ github.token }}": "",
        "${{ github.repository }}": "owner/name",
        "${{ github.event.workflow_run.id }}": "5",
        "${{ github.event.workflow_run.head_sha }}": "abc",
        "${{ github.event.workflow_run.head_repository.id }}": "1",
    }
    job = COMMENT["jobs"]["comment"]
    variables = {name: values[expression] for name, expression in job["env"].items()}
    variables["PATH"] = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
    for step in job["steps"]:
        assert bash(step["run"], "runner", **variables) == 0
    return {int(path.name): path.read_text(encoding="utf-8") for path in Path("posted").iterdir()}


@pytest.fixture(params=["in this process", pytest.param("in a shell", marks=pytest.mark.slow)])
def play(request, command, monkeypatch):
    """Return a function that plays a pull request, and gives the steps that failed and the comment on it."""
    save_blank_figures(monkeypatch)

    def run_step(script):
        if script.startswith("nas-harness ") and request.param == "in this process":
            return command(*shlex.split(script)[1:])[0]
        return bash(script, GITHUB_STEP_SUMMARY="summary.md")

    def play_pull_request(old_text, new_text):
        merge_pull_request(old_text, new_text)
        failed = run_compare_workflow(run_step)
        comments = run_comment_workflow()
        assert list(comments) == [7]
        assert comments[7].endswith(Path("summary.md").read_text(encoding="utf-8"))
        return failed, comments[7]

    return play_pull_request


def taus(folder):
    return pd.read_csv(Path(folder, "tables/ranking.csv")).set_index("method").kendall


def test_a_pull_request_that_improves_the_proxy_passes(play, command):
    failed, comment = play("max(", "sum(")
    assert failed == []
    assert "comparison: improved" in comment
    assert "mine, kendall | improved" in comment
    before, after = taus(EXAMPLE / "baseline")["mine"], taus("reports/latest")["mine"]
    assert f"rises from {before:.2f} to {after:.2f}" in Path("README.md").read_text(encoding="utf-8")
    assert command("compare", "baseline", "reports/latest", "--strict", "--either-way")[0] == 1


def test_a_pull_request_that_harms_the_proxy_fails(play):
    failed, comment = play("max(", "-max(")
    assert failed == ["Compare with the baseline"]
    assert "comparison: regression" in comment
    assert "mine, kendall | regression" in comment

    # Negating a score negates its τ, so this also shows that the shipped baseline is the shipped proxy's.
    expected = taus(EXAMPLE / "baseline").to_dict()
    expected["mine"] *= -1
    assert taus("reports/latest").to_dict() == pytest.approx(expected, abs=0.005)


def test_a_run_without_a_comparison_gets_a_comment_that_says_so():
    assert "No comparison" in run_comment_workflow()[7]


def test_a_long_comparison_is_cut_to_fit_a_comment():
    Path("artifact").mkdir()
    Path("artifact/comparison.md").write_text("| a row |\n" * 10_000)
    assert 50_000 < len(run_comment_workflow()[7]) <= 65_536


def test_only_the_workflow_that_runs_no_code_of_a_pull_request_may_write():
    on = True  # YAML 1.1 reads the key `on` as a boolean.
    assert (COMPARE[on], COMPARE["permissions"]) == ("pull_request", {"contents": "read"})
    assert COMMENT[on]["workflow_run"]["workflows"] == [COMPARE["name"]]
    assert COMMENT["permissions"] == {"actions": "read", "pull-requests": "write"}
    compare_steps = COMPARE["jobs"]["compare"]["steps"]
    comment_steps = COMMENT["jobs"]["comment"]["steps"]
    assert [step for step in comment_steps if "uses" in step] == []
    assert [step for step in compare_steps + comment_steps if "${{" in step.get("run", "")] == []
