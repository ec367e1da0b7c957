"""Keeps PySpark from replacing a Delta error with one of its own.

As PySpark 4 raises an error that points into a query, it logs it, and for that looks its text up among Spark's
messages. Delta's are not there, so a wrong column in a MERGE would read "Cannot find main error class".
"""

import functools
from typing import Any


@functools.cache
def install() -> None:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors.exceptions.captured import CapturedException

    errors: Any = CapturedException
    look_up = vars(errors).get("getMessage")
    if look_up is None:
        return

    @functools.wraps(look_up)
    def message(error: Any) -> str:
        try:
            return str(look_up(error))
        except Py4JJavaError:
            return str(error._desc)

    errors.getMessage = message
