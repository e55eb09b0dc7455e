# On a tag such as v0.2.0: binaries in a GitHub release, and the image and the chart in the repository's own packages.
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
  REGISTRY: ghcr.io
jobs:
  build:
    strategy:
      matrix:
        # The older system, so that the binaries run with an older C library.
        include:
          - {architecture: amd64, runner: ubuntu-22.04}
          - {architecture: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          grep -x "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -x "appVersion: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup default 1.95
      - run: make dist
      - name: Pack the binary
        run: tar -C target/dist -czf "usher-${GITHUB_REF_NAME#v}-linux-$ARCHITECTURE.tar.gz" usher LICENSE completions policies
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: usher-*.tar.gz
      - name: Push this architecture's image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          make image "REPOSITORY=$REGISTRY/${GITHUB_REPOSITORY,,}" "TAG=${GITHUB_REF_NAME#v}-$ARCHITECTURE"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: assets
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install crane and helm
        run: |
          deploy/dev/install-tools crane helm
          echo "$PWD/.tools/bin" >>"$GITHUB_PATH"
      - name: Publish the image, the chart and the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=$REGISTRY/${GITHUB_REPOSITORY,,}
          crane auth login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          crane index append --tag "$repository:$version" -m "$repository:$version-amd64" -m "$repository:$version-arm64"

          sed -i "s|^  repository: usher$|  repository: $repository|" deploy/chart/values.yaml
          helm package deploy/chart --destination assets
          helm push "assets/usher-$version.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"

          (cd assets && sha256sum usher-* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md assets/*
