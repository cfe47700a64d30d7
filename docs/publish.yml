# Publishes builds for several GPUs every night. docs/guides/several-machines.md says what it needs.
name: publish
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: publish
jobs:
  # GitHub turns a schedule off after 60 days without activity. Turning it on again counts as activity.
  stay-scheduled:
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - run: gh workflow enable publish --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
  publish:
    # A build runs on the distribution that made it and on later ones, so this is the oldest runner that stays after April 2027.
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        target: [gfx1151, gfx1100, gfx1201]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4 # This is a copy of rocbake.
        with:
          persist-credentials: false
      - run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - run: sudo apt-get update && sudo apt-get install -y rclone
      - run: cargo install --locked --path .
      - run: rocbake build --install-deps --target "$TARGET" -p nightly -p portable
      - name: Publish, with the signature last, so that no reader sees half of it
        env:
          ROCBAKE_PUBLISH_KEY: ${{ secrets.ROCBAKE_PUBLISH_KEY }}
          RCLONE_CONFIG_SITE_TYPE: s3
          RCLONE_CONFIG_SITE_ENDPOINT: ${{ vars.S3_ENDPOINT }}
          RCLONE_CONFIG_SITE_ACCESS_KEY_ID: ${{ secrets.S3_KEY_ID }}
          RCLONE_CONFIG_SITE_SECRET_ACCESS_KEY: ${{ secrets.S3_SECRET }}
          SITE: site:${{ vars.S3_BUCKET }}/${{ matrix.target }}
        run: |
          rclone copy "$SITE" www
          rocbake publish www --keep 2
          rclone copy www/files "$SITE/files"
          rclone sync www "$SITE" --delete-after
