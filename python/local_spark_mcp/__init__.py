"""Microsoft Fabric on your own machine: `/lakehouse`, Spark and Delta, in a sandbox."""
