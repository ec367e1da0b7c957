"""The two Fabric runtimes, and the virtual environment that `scripts/setup` makes for each."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
DEFAULT_PROFILE = "fabric-2.0"
PROFILES = {DEFAULT_PROFILE: CHECKOUT / ".venv", "fabric-1.3": CHECKOUT / ".venv-1.3"}


def command(name, profile=DEFAULT_PROFILE):
    """The path of `python`, `lsm` or another installed command."""
    return str(PROFILES[profile] / "bin" / name)
