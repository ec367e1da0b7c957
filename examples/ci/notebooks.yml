# Runs a Fabric Git export's notebooks on every pull request, with no Azure account and no Fabric capacity.
#
# Copy this to .github/workflows/, and put in your export's folder (here fabric) and notebooks (here Pipeline).
# Set the repository variable LOCAL_SPARK_SOURCE to the URL of a released wheel, or to this project's Git URL
# (git+https://…), which takes minutes to compile. Make the fixtures once, with credentials, and commit them:
#
#     lsm snapshot Sales.orders Sales.customers --limit 1000 --to fixtures
#
# Files that the notebooks read go in fixtures/<lakehouse>.Lakehouse/Files.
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
      # Not the start-up archive, which fits only the installation that made it.
      - name: Keep the jars
        uses: actions/cache@v4
        with:
          path: |
            ~/.local-spark/runtime/jars
            ~/.local-spark/runtime/classes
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
