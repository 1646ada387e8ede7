# Builds the npm package with every platform's binary, and leaves it as an artifact. Publishing is done by hand.
name: Package

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  binary:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/toolchains
      - run: cargo xtask package
      - run: node target/package-npm/paseo-dsh/scripts/paseo-dsh.mjs --version
      - uses: actions/upload-artifact@v4
        with:
          name: prebuilt-${{ matrix.os }}
          path: target/package-npm/paseo-dsh/prebuilt
          if-no-files-found: error

  package:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/toolchains
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - uses: actions/download-artifact@v5
        with:
          pattern: prebuilt-*
          merge-multiple: true
          path: ${{ runner.temp }}/prebuilt
      - run: cargo xtask package --prebuilt "$RUNNER_TEMP/prebuilt"
      - uses: actions/upload-artifact@v4
        with:
          name: npm-package
          path: target/package-npm/*.tgz
          if-no-files-found: error
