# A tag such as v0.1.0 publishes the image and the chart to the repository's packages, and binaries to a release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag, the crate and the chart agree
        run: |
          crate=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "kfs").version')
          for version in "$crate" "$(yq .version charts/kfs/Chart.yaml)" "$(yq .appVersion charts/kfs/Chart.yaml)"; do
            if [[ v$version != "$GITHUB_REF_NAME" ]]; then
              echo "::error::Cargo.toml or Chart.yaml says $version, and the tag is $GITHUB_REF_NAME"
              exit 1
            fi
          done

  ci:
    needs: version
    uses: ./.github/workflows/ci.yaml

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --release --bin kfs
          target/release/kfs --version
          tar -czf "kfs-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE -C target/release kfs
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: kfs-*.tar.gz

  publish:
    needs: [ci, binaries]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Build the image and the chart
        run: |
          export IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}
          echo "IMAGE=$IMAGE" >>"$GITHUB_ENV"
          docker build --platform linux/amd64 --tag "$IMAGE:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          yq --inplace '.image.repository = strenv(IMAGE)' charts/kfs/values.yaml
          helm package charts/kfs --destination dist
          cp crds/*.yaml dist
          cd dist
          sha256sum -- * >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"
          helm push dist/kfs-*.tgz "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
