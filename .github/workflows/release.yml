# A tag such as v0.1.0 makes a draft release with the wheels. Run by hand, it only builds and tests them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {machine: x86_64, runner: ubuntu-24.04}
          - {machine: aarch64, runner: ubuntu-24.04-arm}
    name: Wheels for ${{ matrix.machine }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    container:
      # The oldest Debian that builds Boxcar, so that the wheel runs on the most systems.
      image: debian:12
      # The tests mount the clean systems that they make.
      options: --privileged
    steps:
      # The wheel takes its libraries from this system, so they must have every fix.
      - run: |
          apt-get update && apt-get upgrade -y
          apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - run: git config --global safe.directory "$PWD"
      - run: make wheel-test WHEEL_FLAGS=--release
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: |
          test "$(build/boxcar --version)" = "boxcar ${GITHUB_REF_NAME#v}"
          test -f "build/packages/boxcar_detect-${GITHUB_REF_NAME#v}-py3-none-any.whl"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.machine }}
          path: build/packages/*-manylinux_*.whl
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: matrix.machine == 'x86_64'
        with:
          name: wheel-client
          path: build/packages/*-any.whl
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {path: wheels, merge-multiple: true}
      - run: |
          (cd wheels && sha256sum -- *.whl >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes wheels/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
