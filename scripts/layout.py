"""Checks that each folder includes only what docs/architecture.md allows it."""
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = "server-integration/sources"
# The longest key that a file is beneath decides. A folder may always use itself.
MAY_USE: dict[str, list[str]] = {
    "agent": ["common"],
    "cli": ["common"],
    "cli/image": ["common", "cli", "images"],
    "cli/simulate": ["common", "cli", "scheduler-hooks/simulation"],
    "common": [],
    "common/model": [],
    "common/os": ["common/model"],
    **{f"common/{name}": ["common/model", "common/os"] for name in ("boot", "config", "http")},
    "common/wire": ["common/model", "common/os"],
    "gpu": ["common"],
    "hostd": ["common", "gpu", "images", "lxc", "vm-slots"],
    "hostd/arbiter": ["common/model"],
    "images": ["common"],
    "libtorque": ["common", "cli/torque", "tasks"],
    "lxc": ["common"],
    "pam": ["common/steward"],
    "scheduler-hooks": ["common/model"],
    "scheduler-hooks/simulation": ["common/model", "hostd/arbiter", "scheduler-hooks"],
    "server-integration": ["common", "images", "scheduler-hooks"],
    "tasks": ["common"],
    "vm-slots": ["common"],
    "web": ["common", "cli/json", "cli/torque"],
}
# The server reaches these only through SOURCES, and none of them knows another.
APART = [f"server-integration/{name}" for name in ("cloud", "federation", "metal")]
INCLUDE = re.compile(r'^(?:#include|import) "([^"]+/[^"]+)"', re.MULTILINE)


def is_allowed(file: Path, included: Path) -> bool:
    for folder in APART:
        if included.is_relative_to(folder):
            return file.is_relative_to(folder) or file.is_relative_to(SOURCES)
    home = max((folder for folder in MAY_USE if file.is_relative_to(folder)), key=len)
    return any(included.is_relative_to(folder) for folder in [home, *MAY_USE[home]])


def main() -> int:
    files = [Path(name) for name in sys.argv[1:] if not name.startswith("tests/")]
    faults = [f"{file} may not include {included}" for file in files
              for included in INCLUDE.findall((ROOT / file).read_text())
              if not is_allowed(file, Path(included))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
