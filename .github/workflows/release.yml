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
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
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
      - name: Install what Arm has no pin of
        if: matrix.architecture == 'arm64'
        run: sudo apt-get update -qq && sudo apt-get install -y -qq redis-server
      - id: try
        run: driftsim run --quick --allow-exec
      - name: Build the image, and try it
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq mmdebstrap debian-archive-keyring
          sudo tools/build-image target/release/driftsim built
          charts=scenarios/selector-immutable/charts
          docker run --rm --volume "$PWD:/work:ro" built upgrade "$charts/from" "$charts/to-fixed" --engine helm,flux
          docker save --output dist/image.tar built
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.architecture }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v8
      - name: Push one image for both processors
        run: |
          image=ghcr.io/${GH_REPO,,}:$TAG
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for architecture in amd64 arm64; do
            docker load --input "$architecture/image.tar"
            docker tag built "$image-$architecture"
            docker push "$image-$architecture"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - run: |
          cat {amd64,arm64}/SHA256SUMS >SHA256SUMS
          gh release create "$TAG" {amd64,arm64}/*.tar.gz amd64/SOURCES SHA256SUMS --verify-tag --generate-notes
