# Comments on a pull request with what Flux would prune after the merge, and fails if that would destroy data.
#
# Copy this file to .github/workflows/, and set:
#   the secret READ_ONLY_KUBECONFIG   a kubeconfig that can only read. Whoever can push a branch can use it.
#   the variable UNWIND_REPOSITORY    the Git URL of unwind
#   the variable UNWIND_REVISION      the commit to build
name: What would be pruned

on:
  pull_request:
    paths: ["apps/**"]

permissions:
  contents: read
  pull-requests: write

defaults:
  run:
    # This adds pipefail, so that a failed step of a pipeline fails the job.
    shell: bash

jobs:
  check:
    # A pull request from a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/unwind
          key: unwind-${{ runner.os }}-${{ vars.UNWIND_REVISION }}

      - name: Install unwind
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.UNWIND_REPOSITORY }}
          REVISION: ${{ vars.UNWIND_REVISION }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" kubectl-unwind

      - name: Render the manifests
        run: kubectl kustomize apps/ > "$RUNNER_TEMP/rendered.yaml"

      - name: Compare them with the cluster
        id: compare
        env:
          READ_ONLY_KUBECONFIG: ${{ secrets.READ_ONLY_KUBECONFIG }}
        run: |
          cd "$RUNNER_TEMP"
          printenv READ_ONLY_KUBECONFIG > kubeconfig
          unwind diff kustomization/apps -n flux-system -f rendered.yaml \
            --kubeconfig kubeconfig --protect-data -o markdown 2>&1 | tee comment.md

      - name: Comment
        # A loss fails the step before, and is the result that reviewers most need to see.
        if: ${{ !cancelled() && steps.compare.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/comment.md"
