# This workflow may write to pull requests, so it never checks out or runs their code.
# GitHub runs the default branch's version of this file, which a pull request cannot change.
name: Comment

on:
  workflow_run:
    workflows: [Compare]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 5
    defaults:
      run:
        shell: bash
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      RUN_ID: ${{ github.event.workflow_run.id }}
      HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
      HEAD_REPOSITORY_ID: ${{ github.event.workflow_run.head_repository.id }}
    steps:
      # The pull request wrote the artifact, so it is only ever treated as text.
      - name: Write the comment
        run: |
          printf "Commit %s reports this comparison, which its own code computed.\n\n" "$HEAD_SHA" > comment.md
          if gh run download "$RUN_ID" --name comparison --dir artifact; then
            # A comment may have at most 65,536 characters.
            head -c 60000 artifact/comparison.md >> comment.md
          else
            echo "No comparison could be fetched for commit $HEAD_SHA. See the log of Compare." > comment.md
          fi
      # The event names no pull request if that comes from a fork, so it is found by its latest commit.
      - name: Post the comment
        run: |
          gh api --paginate "repos/$GH_REPO/pulls" |
            jq --arg sha "$HEAD_SHA" --argjson repository "$HEAD_REPOSITORY_ID" \
              '.[] | select(.head.sha == $sha and .head.repo.id == $repository) | .number' |
            while read -r number; do
              gh api --silent "repos/$GH_REPO/issues/$number/comments" --field body=@comment.md
            done
