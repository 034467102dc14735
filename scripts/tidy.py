"""Runs clang-tidy on the project's sources, or on those named, and remembers which were clean.

A source is looked at again only when its text, a header's text, its flags, the configuration or
clang-tidy itself has changed. The record is kept outside the checkout, for any clone to use.
"""
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Earlier versions also check the libraries' headers, which takes several times as long.
TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sublet" / "tidy"


def configuration(source: Path) -> bytes:
    files = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    return b"".join(file.read_bytes() for file in files if file.exists())


def fingerprint(entry: dict[str, str], version: bytes) -> str:
    command = shlex.split(entry["command"])
    flags = command[:command.index("-o")]
    # Keeps comments and macros, which the checks also read, and leaves out the headers' paths.
    text = subprocess.run([*flags, "-E", "-fdirectives-only", "-C", "-P", entry["file"]],
                          cwd=entry["directory"], check=True, stdout=subprocess.PIPE).stdout
    setup = version + configuration(Path(entry["file"]).resolve())
    whole = b"\0".join([setup, " ".join(flags).encode(), text])
    return hashlib.sha256(whole.replace(bytes(ROOT), b"")).hexdigest()


def is_clean(entry: dict[str, str], version: bytes) -> bool:
    record = CACHE / fingerprint(entry, version)
    if record.exists():
        return True
    result = subprocess.run([TIDY, "--quiet", "-p", ROOT / "build", entry["file"]], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout, flush=True)
    return result.returncode == 0


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], check=True, stdout=subprocess.PIPE).stdout
    named = {Path(name).resolve() for name in sys.argv[1:]}
    entries = [entry for entry in json.loads((ROOT / "build/compile_commands.json").read_text())
               if not entry["file"].endswith(".cc")  # which are generated
               and (not named or Path(entry["file"]).resolve() in named)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda entry: is_clean(entry, version), entries))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} sources are clean")
    return 0 if clean and all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
