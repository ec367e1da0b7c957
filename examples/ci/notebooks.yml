# Runs a Fabric Git export's notebooks on every pull request, with no Azure account and no Fabric capacity.
#
# Copy this to .github/workflows/, and set the repository variable LOCAL_SPARK_SOURCE to this project's Git URL
# (git+https://…) or to the URL of a released wheel. Make the fixtures once, with credentials, and commit them:
#
#     lsm snapshot Sales.orders Sales.customers --limit 1000 --to fixtures
name: Notebooks

on: pull_request

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-24.04
    env:
      SOURCE: ${{ vars.LOCAL_SPARK_SOURCE }}
      LOCAL_SPARK_WORKSPACE_PATH: fixtures
      LOCAL_SPARK_NOTEBOOKS_ROOT: fabric
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "21"
      - name: Keep the jars and start-up archives
        uses: actions/cache@v4
        with:
          path: ~/.local-spark/runtime
          key: local-spark-${{ vars.LOCAL_SPARK_SOURCE }}
      - run: sudo install -d -o "$USER" /lakehouse
      - run: >-
          uvx --python 3.13 --from "local-spark-mcp[fabric-2.0] @ $SOURCE"
          lsm run Pipeline --fresh --timeout 900 --junit report.xml --output executed.ipynb
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: |
            report.xml
            executed.ipynb
