"""`studio validate` beside check-jsonschema on the same files: python -m benchmarks.validate CHECK_JSONSCHEMA"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import big_project

STUDIO = [sys.executable, "-m", "studio"]
ROUNDS = 5


def seconds(command: list[str | Path]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def main(peer: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        small, large, schema = Path(name, "small"), Path(name, "large"), Path(name, "schema.json")
        big_project.write(small, 1_000)
        big_project.write(large, 10_000)
        schema.write_bytes(subprocess.check_output([*STUDIO, "schema"]))
        commands = [
            [*STUDIO, "validate", small],
            [peer, "--schemafile", schema, *small.glob("*/AI/Agents/**/*.yaml")],
            [*STUDIO, "validate", large],
        ]
        rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS)]
    ours, theirs, tenfold = map(median, zip(*rounds, strict=True))
    print(f"validate 1,000     studio {ours:.2f} s | check-jsonschema {theirs:.2f} s ({theirs / ours:.1f}x)")
    print(f"validate 10,000    studio {tenfold:.2f} s ({tenfold / ours:.1f}x its time for 1,000)")


if __name__ == "__main__":
    main(sys.argv[1])
