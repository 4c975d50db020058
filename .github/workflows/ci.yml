name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-arm64, image-test, image-test TARGET=video, package-test, wheel-test]
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # Privileged, since the last four mount the systems that they make.
    container:
      # The linters are Debian 12's, and so are the wheel's libraries.
      image: debian:${{ contains(fromJSON('["test", "wheel-test"]'), matrix.target) && '12' || '13' }}
      options: --privileged
    env:
      CCACHE_DIR: /cache
      # An archive of the photos and trained models, which are not in the repository.
      SHARED_URL: ${{ secrets.SHARED_URL }}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git make
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/cache@v4
        with:
          path: /cache
          key: ${{ matrix.target }}-${{ github.sha }}
          restore-keys: ${{ matrix.target }}-
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.target == 'test'
      - name: Fetch the data, or let the tests that need it be skipped
        run: |
          git config --global safe.directory "$PWD"
          if [ -n "$SHARED_URL" ]; then
            mkdir ../shared && curl -fsSL "$SHARED_URL" | tar -xz -C ../shared
          else
            echo "CI=" >>"$GITHUB_ENV"
            echo "::warning::SHARED_URL is not set, so the tests of trained models are skipped"
          fi
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        if: matrix.target == 'package-test'
        with: {name: packages, path: build/packages}
