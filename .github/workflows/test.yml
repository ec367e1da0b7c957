name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - name: Allow the user namespaces that give a kernel its own /lakehouse
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/test

  windows-and-macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2025, macos-15]
        profile: [fabric-1.3, fabric-2.0]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Turn ProjFS on
        if: runner.os == 'Windows'
        shell: powershell
        run: Enable-WindowsOptionalFeature -Online -FeatureName Client-ProjFS -NoRestart
      - name: The Rust tests, which on Windows mount real ProjFS
        if: matrix.profile == 'fabric-2.0'
        run: cargo test --locked --workspace --tests --no-fail-fast
      - run: python -m pip install ".[${{ matrix.profile }}]"
      - name: Start a daemon, a kernel and Spark, and use the lakehouse from both
        run: python tests/windows/smoke.py
      - name: Drive the server with an MCP client, against the emulator
        if: runner.os == 'Windows'
        run: |
          cargo build --locked -p lsm-emulator
          python -m pip install --upgrade pip
          python -m pip install --group test
          python -m pytest tests/windows/end_to_end.py
