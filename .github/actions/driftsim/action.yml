name: driftsim
description: Tests chart upgrades and changes to GitOps repositories on a real Kubernetes API server

inputs:
  command:
    description: "`gate`, `repo`, `bump`, `run`, `upgrade` or `drift`. `download` only fills the cache."
    default: gate
  path:
    description: The command's charts, manifests or scenarios, one on each line, or the repository's bootstrap. Without any, `gate` takes the charts that have changed, and `repo` finds the bootstraps.
    default: ""
  engine:
    description: The engines, such as `helm,argocd,flux`. The default is the command's own.
    default: ""
  args:
    description: More arguments, one on each line, such as `--last=5`. No shell reads them.
    default: ""
  out:
    description: The folder for the reports, the recordings and the logs
    default: driftsim-report
  artifact:
    description: The name to upload that folder under. With an empty name, nothing is uploaded.
    default: driftsim-report
  comment:
    description: Whether to keep the report in one comment on the pull request. The default is `true` for `repo` alone.
    default: ""
  token:
    description: The token for that comment, which needs `pull-requests` to be `write`
    default: ${{ github.token }}

outputs:
  verdict:
    description: "`pass`, `fail`, `bad-input` or `inconclusive`. The step fails unless it is `pass`."
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        digest=$("$GITHUB_ACTION_PATH/../../../tools/source-digest")
        echo "key=driftsim-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"
        echo "$HOME/.cache/driftsim-action/bin" >>"$GITHUB_PATH"
    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: ~/.cache/driftsim-action
        key: ${{ steps.source.outputs.key }}-binary
    # A cache cannot be changed, so each set of programs has a key of its own, and the newest is taken.
    - id: programs
      uses: actions/cache/restore@v5
      with:
        path: ~/.cache/driftsim
        key: ${{ steps.source.outputs.key }}-programs
        restore-keys: ${{ steps.source.outputs.key }}-programs-
    - id: install
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        # Empty for an action in the workflow's own checkout.
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: |
        "$GITHUB_ACTION_PATH/../../../tools/install" "$HOME/.cache/driftsim-action" \
          "$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}"
    - id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUT: ${{ inputs.out }}
      run: |
        verdicts=(pass fail bad-input)
        finish() {
          [ -z "${2:-}" ] || echo "::error::$2"
          echo "verdict=${verdicts[$1]:-inconclusive}" >>"$GITHUB_OUTPUT"
          exit "$1"
        }
        event() { jq -r "$1 // empty" "${GITHUB_EVENT_PATH:-/dev/null}" 2>/dev/null || true; }
        # git in the repository that holds the first path, or else the current folder.
        place=${INPUT_PATH%%$'\n'*}
        [ -d "$place" ] || place=$(dirname -- "$place")
        [ -d "$place" ] || place=.
        checkout() { git -C "$place" "$@"; }

        # The comment and the upload take what is in this folder, so nothing of it may come with the pull request.
        out=$(realpath -sm -- "$INPUT_OUT")
        part=$out
        while [[ $part == "$PWD"/* && ! -L $part ]]; do part=${part%/*}; done
        if [[ $part == "$PWD"/* || -n $(git -C "$out" ls-files 2>/dev/null) ]]; then
          finish 2 "The folder for the reports is a link, or holds files of the repository. Remove them, or give 'out' another folder."
        fi
        rm -f -- "$out/report.md" || finish 2

        target=${GITHUB_BASE_REF:+refs/remotes/origin/$GITHUB_BASE_REF}
        case ${GITHUB_EVENT_NAME:-} in
        pull_request_target)
          checkout merge-base --is-ancestor "$(event .pull_request.head.sha)" HEAD 2>/dev/null ||
            finish 3 "The checkout lacks the pull request's commits, so nothing was tested. Give actions/checkout its head as 'ref', or run on pull_request."
          ;;
        merge_group)
          target=$(event .merge_group.base_sha)
          [ -n "$target" ] && checkout merge-base --is-ancestor "$(event .merge_group.head_sha)" HEAD 2>/dev/null ||
            finish 3 "The checkout lacks the merge group's commits, so nothing was tested. Give actions/checkout no 'ref'."
          # The gate takes this for the pull request's target.
          export GITHUB_BASE_REF=$target
          ;;
        esac

        arguments=("$INPUT_COMMAND")
        [ "$INPUT_COMMAND" = download ] || arguments+=("--out=$INPUT_OUT" ${INPUT_ENGINE:+"--engine=$INPUT_ENGINE"})
        if [[ $INPUT_COMMAND =~ ^(repo|bump)$ && -n $target ]] && ! grep -qE '^\s*--(base|from|to)(=|\s*$)' <<<"$INPUT_ARGS"; then
          checkout merge-base HEAD "$target" >/dev/null ||
            finish 2 "The pull request's base is not in the checkout. Give actions/checkout 'fetch-depth: 0'."
          arguments+=("--base=$target")
        fi
        while read -r line; do
          [ -z "$line" ] || arguments+=("$line")
        done <<<"$INPUT_ARGS"$'\n--\n'"$INPUT_PATH"
        code=0
        driftsim "${arguments[@]}" || code=$?
        finish "$code"
    - id: comment
      if: >-
        ${{ !cancelled() && steps.run.outcome != 'skipped' && github.event.pull_request.number
        && (inputs.comment == 'true' || (inputs.comment == '' && inputs.command == 'repo')) }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        VERDICT: ${{ steps.run.outputs.verdict }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_OUT: ${{ inputs.out }}
      run: '"$GITHUB_ACTION_PATH/comment"'
    - id: held
      if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
      shell: bash
      run: |
        names=$(find "$HOME/.cache/driftsim/programs" -mindepth 1 -maxdepth 1 -type d -printf '%f\n' 2>/dev/null | sort) || true
        [ -z "$names" ] || echo "digest=$(sha256sum <<<"$names" | cut -c1-16)" >>"$GITHUB_OUTPUT"
    # Saved after a failure too, or a red pull request would fetch it all again on every push. Under pull_request_target
    # a stranger's run would write the default branch's cache.
    - if: >-
        ${{ !cancelled() && steps.run.outcome != 'skipped' && github.event_name != 'pull_request_target'
        && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ~/.cache/driftsim-action
        key: ${{ steps.source.outputs.key }}-binary
    - if: >-
        ${{ !cancelled() && steps.held.outputs.digest && github.event_name != 'pull_request_target'
        && !endsWith(steps.programs.outputs.cache-matched-key, steps.held.outputs.digest) }}
      uses: actions/cache/save@v5
      with:
        path: ~/.cache/driftsim
        key: ${{ steps.source.outputs.key }}-programs-${{ steps.held.outputs.digest }}
    # After bad input, that folder may be the pull request's own, and the upload would follow its links.
    - if: ${{ !cancelled() && inputs.artifact != '' && steps.run.outputs.verdict && steps.run.outputs.verdict != 'bad-input' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        if-no-files-found: ignore
        overwrite: true
