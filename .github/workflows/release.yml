name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default stable
      - run: packaging/release
      - name: The tag must be the version in Cargo.toml
        run: ls target/dist/*-"$GITHUB_REF_NAME".tgz
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
