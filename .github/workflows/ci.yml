name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PIP_CONSTRAINT: ${{ github.workspace }}/.ci/constraints.txt

defaults:
  run:
    shell: bash

jobs:
  lint-and-manual:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[test,lint,docs]"
      - run: ruff check . && ruff format --check .
      - run: lint-imports
      - run: mypy && mypy --platform win32
      - run: zensical build --strict

  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11" }
          - { os: windows-latest, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install Qt's system libraries, and a font
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon0 fonts-dejavu-core
      - name: Go through a user's first day, with no extras installed
        run: |
          python -m pip install .
          python .ci/first_day.py
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest
        env:
          PORELOOP_TESTS_NEED_QT: "1"
