"""Found before the real pip by `python -m pip` and by pip's own scripts, on any interpreter that a cell starts."""

import os
import subprocess
import sys

if __name__ != "__main__" and os.path.basename(sys.argv[0]).partition(".")[0].rstrip("3") != "pip":
    raise ModuleNotFoundError("pip cannot be imported here: cells do not change the server's libraries", name="pip")
kernels_python = os.environ["LOCAL_SPARK_PYTHON"]
sys.exit(subprocess.call([kernels_python, "-P", "-m", "local_spark_mcp.kernel.requirements", *sys.argv[1:]]))
