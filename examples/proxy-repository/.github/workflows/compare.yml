# This workflow runs the pull request's code, so it gets no secret and may write nothing.
# comment.yml posts its result.
name: Compare

on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          # The checkout is a merge commit, whose first parent is the target branch.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install nas-harness
        run: |
          pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
          pip install wheels/nas_harness-*.whl
      # Otherwise a pull request that renews the baseline would be compared with itself.
      - name: Take the baseline from the target branch
        run: git restore --source=HEAD^1 baseline
      - name: Run the suite
        run: nas-harness run suite.yaml
      # Both runs have the same sample and seeds, so --strict counts a change inside the 95% interval too.
      - name: Compare with the baseline
        run: nas-harness compare baseline reports/latest --strict
      - name: Show the comparison in the job's summary
        if: ${{ !cancelled() }}
        run: cat reports/comparison/comparison.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: comparison
          path: reports/comparison/comparison.md
