"""Writes the generated files of tests/data/released, from the release that it names."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "build/released"


def main():
    subprocess.run([ROOT / "tests/released/build"], check=True)
    # The released package must be found before the one that is installed.
    sys.path[:0] = [str(BUILT / "python"), str(ROOT / "tests/python")]
    import surface
    from protocol import compile_protos

    compile_protos(BUILT / "source/protos", surface.SAMPLES / "protocol.binpb")
    with tempfile.TemporaryDirectory() as scratch:
        listings = {
            "flags": surface.flags(),
            "python": surface.python_names(),
            "reports": surface.reports(Path(scratch)),
            "tables": surface.configured_tables(Path(scratch)),
        }
    for title, listing in listings.items():
        lines = [f"{json.dumps(name)}: {json.dumps(listing[name])}" for name in sorted(listing)]
        (surface.SAMPLES / f"{title}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
