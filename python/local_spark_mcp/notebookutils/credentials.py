"""Secrets and tokens. The daemon decides which a sandbox may have."""

import base64
import json
import os
import re
import time

from local_spark_mcp.kernel import scope

__all__ = ["getSecret", "getToken", "isValidToken"]

SECRET_VARIABLE = "LOCAL_SPARK_SECRET_"


def getSecret(akvName: str, secret: str, linkedService: str | None = None) -> str:
    kernel = scope.current().kernel
    vault = re.sub(r"(?i)^https://|[./].*", "", akvName)
    own, anywhere = (SECRET_VARIABLE + re.sub(r"\W", "_", name).upper() for name in (f"{vault}__{secret}", secret))
    value = os.environ.get(own, os.environ.get(anywhere))
    if value is None:
        try:
            value = kernel.daemon.call("secret", vault=akvName, name=secret)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}. To work without Key Vault, set {anywhere}") from None
    return kernel.output.secrets.add(str(value))


def getToken(audience: str, name: str = "") -> str:
    kernel = scope.current().kernel
    return kernel.output.secrets.add(kernel.daemon.call("token", audience=audience))


def isValidToken(token: str) -> bool:
    """Whether it is a JSON Web Token that has not expired. Its signature is not checked."""
    try:
        _, claims, _ = token.split(".")
        return bool(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"] > time.time())
    except (KeyError, TypeError, ValueError):
        return False
