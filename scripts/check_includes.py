"""Checks that the folders of src/ and cpp_core/ include only downwards."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A file may include its own layer and those before it.
CORE = [
    "types",
    "base",
    "simd",
    "quantize",
    "layout",
    "graph",
    "search",
    "update",
    "build",
    "learn",
    "merge",
    "inspect",
    "api",
]
SHIM = ["server", "pages", "index_am", "search_node", "planner", "functions", "module.c"]

# What src/ may include of the core, and the core of anything else, in quotes.
CORE_INTERFACE = ["types", "api"]
CORE_LIBRARIES = ["hwy"]

INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')


def faults_in(root: Path, tree: str, layers: list[str]) -> Iterator[str]:
    for path in sorted((root / tree).rglob("*")):
        if path.suffix not in (".c", ".cpp", ".h"):
            continue
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in layers:
            yield f"{name}: {layer} is not a layer that {Path(__file__).name} lists"
            continue
        allowed = layers[: layers.index(layer) + 1]
        allowed += CORE_LIBRARIES if layers is CORE else CORE_INTERFACE
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            header = Path(match[1])
            is_ours = any(
                (at / header).exists() for at in (root / "src", root / "cpp_core", path.parent)
            )
            # In src/, the other headers are the server's.
            if (is_ours or layers is CORE) and (
                header.parts[0] not in allowed or ".." in header.parts
            ):
                yield f"{name}:{number}: {layer} may not include {header}"


def main() -> int:
    root = Path(__file__).resolve().parent.parent
    faults = [*faults_in(root, "cpp_core", CORE), *faults_in(root, "src", SHIM)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
