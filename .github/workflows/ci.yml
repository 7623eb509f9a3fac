# Each step that does real work is a script, which runs on any Debian machine too.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # The tests trace processes, and start images with chroot.
      options: --privileged
    steps:
      - name: Install git, without which the checkout has no history
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git
          git config --system safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - run: .ci/run
      - if: github.ref_type == 'tag'
        run: scripts/release
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            dist/fatpatch*
            dist/SHA256SUMS

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: sha256sum --check SHA256SUMS
      - run: >-
          gh release create "$GITHUB_REF_NAME" --verify-tag fatpatch* SHA256SUMS
          --notes "See $GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
