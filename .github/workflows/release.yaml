name: Release
on:
  push: {tags: ["v*"]}
permissions:
  contents: read
jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: packaging/archive
      - name: The tag is the version
        run: ls "dist/unwind_${GITHUB_REF_NAME#v}_"*.tar.gz
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: dist}
  publish:
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          packaging/krew-manifest "$home" "$home/releases/download/$GITHUB_REF_NAME" > dist/unwind.yaml
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
