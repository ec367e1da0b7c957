"""Stands in for `pip install` in cells: checks what is installed, and changes nothing."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from local_spark_mcp import installed

from .errors import Unsupported

_INSTALLER = re.compile(
    r"(?:^|[;&|(])\s*(?:sudo\s+)?(?:\w+=\S*\s+)*(?:\S*python[\d.]*\S*\s+-m\s*|\S*uv\s+)?"
    r"(?:\S*[/\\])?(?:pip[\d.]*|conda|mamba|micromamba|uv)\s+(?:-\S+\s+)*"
    r"(?P<verb>install|uninstall|remove|add|sync|update|list|freeze|show)\b(?P<rest>.*)",
    re.DOTALL,
)
_TAKES_A_VALUE = {
    *("-c", "-f", "-i", "-n", "-t", "--cache-dir", "--channel", "--constraint", "--extra-index-url", "--find-links"),
    *("--index-url", "--name", "--no-binary", "--only-binary", "--prefix", "--progress-bar", "--proxy", "--retries"),
    *("--root-user-action", "--target", "--timeout", "--trusted-host", "--upgrade-strategy"),
}
_REDIRECTION = re.compile(r"[\d&]?>>?(?!=)(.*)")
_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")


class MissingRequirement(Exception):
    """A cell asks for a library that the server's environment lacks."""


def stand_in_for_programs() -> None:
    """From now on, any `pip` that this process starts, by whatever route, comes to `main`."""
    folder = str(Path(__file__).with_name("stand_ins"))
    os.environ["LOCAL_SPARK_PYTHON"] = sys.executable
    for name in ("PATH", "PYTHONPATH"):
        os.environ[name] = os.pathsep.join(filter(None, (folder, os.environ.get(name))))


def main() -> None:
    if not {"install", "uninstall", "list", "freeze", "show"}.intersection(sys.argv):
        # It changes nothing, so the real one may answer, if there is one. -E hides the stand-in.
        sys.exit(subprocess.call([sys.executable, "-E", "-P", "-m", "pip", *sys.argv[1:]]))
    try:
        answer("pip", shlex.join(sys.argv[1:]))
    except (MissingRequirement, Unsupported, OSError) as error:
        sys.exit(f"{type(error).__name__}: {error}")


def answer(installer: str, arguments: str) -> None:
    if not stand_in_for(f"{installer} {arguments}"):
        asked = _PASSWORD.sub("", arguments)
        raise Unsupported(f"{installer} {asked} is not supported: only install, list, freeze and show are")


def stand_in_for(command: str) -> bool:
    """Answers for a shell command that would run an installer. Returns false for any other."""
    found = _INSTALLER.search(command)
    if not found:
        return False
    words, after = _split(found["rest"])
    if found["verb"] in ("list", "freeze"):
        if after:
            return False
        print(*sorted({f"{each.name}=={each.version}" for each in metadata.distributions()}, key=str.lower), sep="\n")
    elif found["verb"] == "show":
        for name in _wanted(words):
            print(f"Name: {name}\nVersion: {installed.version(name) or 'not installed'}")
    elif found["verb"] in ("install", "add"):
        _require(list(_wanted(words)))
    else:
        print(f"Nothing was changed: cells cannot {found['verb']} the server's libraries.")
    others = [part for part in (command[: found.start()].strip(" &|;"), after) if part and not stand_in_for(part)]
    if others and not after.startswith("|"):
        raise Unsupported(f"an installer is not run here, so give `{others[0]}` a line of its own")
    return True


def _split(arguments: str) -> tuple[list[str], str]:
    """The installer's own words, and the shell command that follows them."""
    ends = re.search(r"\s(&&|\|\|?|;)\s", arguments)
    words = shlex.split(re.sub(r"\s#.*", "", arguments[: ends.start()] if ends else arguments))
    after = "" if ends is None else ("| " if ends[1] == "|" else "") + arguments[ends.end() :]
    return words, after


def _wanted(words: list[str], files: tuple[Path, ...] = ()) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        listed = re.fullmatch(r"(?:-[qU]*r|--requirement=?)(.*)", word)
        redirection = _REDIRECTION.fullmatch(word)
        if listed:
            file = Path(files[-1].parent if files else "", listed[1] or next(remaining, "")).resolve()
            if file not in files:
                yield from _listed_in(file, files)
        elif word in _TAKES_A_VALUE or (redirection and not redirection[1]):
            next(remaining, None)
        elif not word.startswith("-") and not redirection:
            yield word


def _listed_in(file: Path, files: tuple[Path, ...]) -> Iterator[str]:
    for line in file.read_text(encoding="utf-8-sig").replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash\S*", "", line).strip()
        if line.startswith("-"):
            yield from _wanted(shlex.split(line), (*files, file))
        elif line:
            yield line


def _require(wanted: list[str]) -> None:
    problems = {text: problem for text in wanted if (problem := _problem(_parse(text), set()))}
    if problems:
        listed = "; ".join(f"{text} ({problem})" for text, problem in problems.items())
        install = shlex.join(["uv", "pip", "install", "--python", sys.executable, *problems])
        flags = shlex.join(word for text in problems for word in ("--with", text))
        message = f"{listed}. Cells do not change the server's environment. Run `{install}`, or add `{flags}` to uvx"
        raise MissingRequirement(_PASSWORD.sub("", message))
    for text in wanted:
        print(f"Requirement already satisfied: {_PASSWORD.sub('', text)}")


def _parse(text: str) -> Requirement | None:
    """None for a folder or a URL, which does not say what it holds."""
    try:
        if text.endswith(".whl"):
            name, version, *_ = parse_wheel_filename(text.rpartition("/")[2])
            return Requirement(f"{name}=={version}")
        # conda writes a version with one equals sign.
        return Requirement(re.sub(r"^([\w.-]+)=(\d[\d.]*)$", r"\1==\2.*", text))
    except (InvalidRequirement, InvalidWheelFilename):
        egg = re.search(r"#egg=([\w.-]*\w)", text)
        return Requirement(egg[1]) if egg else None


def _problem(requirement: Requirement | None, seen: set[tuple[str, str]], extra: str = "") -> str | None:
    if requirement is None:
        return "write it as `name @ URL`, so that it can be checked"
    if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
        return None
    version = installed.version(requirement.name)
    if version is None:
        return f"{requirement.name} is not installed"
    if not requirement.specifier.contains(version, prereleases=True):
        return f"{requirement.name} {version} is installed"
    for each in requirement.extras:
        if (key := (canonicalize_name(requirement.name), each)) not in seen:
            seen.add(key)
            needs = (Requirement(text) for text in metadata.requires(requirement.name) or [] if "extra" in text)
            if problem := next(filter(None, (_problem(need, seen, each) for need in needs)), None):
                return problem
    return None


if __name__ == "__main__":
    main()
