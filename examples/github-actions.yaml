# Gates pull requests to a scheduler on a benchmark. Copy it to .github/workflows/, and set the repository
# variable KWOK_SIM_GIT to the URL that kwok-sim is installed from.
name: benchmark
on: pull_request
permissions:
  contents: read
jobs:
  scheduler:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: { path: new }
      - uses: actions/checkout@v4
        with: { path: base, ref: "${{ github.base_ref }}" }
      - uses: actions/setup-go@v5
        with: { go-version-file: new/go.mod }
      - name: Build both schedulers
        run: for side in base new; do go build -C "$side" -o "../scheduler-$side" ./cmd/scheduler; done
      - name: Install kwok-sim
        env: { SOURCE: "${{ vars.KWOK_SIM_GIT }}" }
        run: cargo install --locked --git "$SOURCE"
      # Both sides run on this one runner, in turn: a baseline from another machine gives false alarms.
      - name: Compare them
        run: >
          kwok-sim ab scheduler-basic --out benchmark --metric measured/pod.scheduled:rate
          --base '--with scheduler=./scheduler-base' --new '--with scheduler=./scheduler-new'
      - if: always() && hashFiles('benchmark/compare.md') != ''
        run: cat benchmark/compare.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: { name: benchmark, path: benchmark }
