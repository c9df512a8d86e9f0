name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  TAG: ${{ github.ref_name }}

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: |
          PATH="$RUNNER_TEMP/bin:$PATH" tools/build-release
          echo "$PWD/target/release" >>"$GITHUB_PATH"
      - id: pack
        run: |
          version=$(driftsim --version)
          if [ "v${version##* }" != "$TAG" ]; then
            echo "::error::The tag is $TAG, but the program's version is ${version##* }."
            exit 1
          fi
          name="driftsim-$TAG-$(uname -m)-linux"
          mkdir -p "$name/completions" dist
          cp "$(command -v driftsim)" "$name"
          cp --parents LICENSE README.md plugin.yaml tools/helm-plugin "$name"
          driftsim completions bash >"$name/completions/driftsim.bash"
          driftsim completions zsh >"$name/completions/_driftsim"
          driftsim completions fish >"$name/completions/driftsim.fish"
          # tools/install and cargo-binstall look for the program at the archive's top.
          (cd "$name" && tar --create --gzip --owner=0 --group=0 --file "../dist/$name.tar.gz" -- *)
          tools/source-digest >dist/SOURCES
          cd dist
          sha256sum "$name.tar.gz" >SHA256SUMS
      - id: try
        run: driftsim run --quick --allow-exec
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$TAG" dist/* --verify-tag --generate-notes
