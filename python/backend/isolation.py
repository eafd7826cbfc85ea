"""Makes private copies of the conda-forge libraries that a wheel needs, for auditwheel to bundle.

    isolation.py PREFIX COPIES BINARY...

Those libraries need a newer libstdc++ than manylinux allows, so that is bundled too. But a process
with torch in it also has the system's libstdc++, and the loader matches symbols by name, whatever
the file is called. It would mix the two. So every symbol of the copies gets a name of its own, in
the copies and in the wheel's binaries, which are changed in place.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# auditwheel never bundles a library of the first name.
LIBSTDCXX, PRIVATE_LIBSTDCXX = "libstdc++.so.6", "libstdc++-rowfleet.so.6"
LIBGCC, PRIVATE_LIBGCC = "libgcc_s.so.1", "libgcc_s-rowfleet.so.1"

# manylinux promises these. Only one libgcc_s in a process may unwind its stacks.
FROM_THE_SYSTEM = {LIBGCC, "libz.so.1"}

# New beginnings for the names of symbol versions, which auditwheel would take for the system's. An
# ELF file stores a hash of each name, and these leave it the same: where one character rises by 1,
# the next falls by 16.
LIBSTDCXX_VERSIONS = {b"GLIBCXX_3.": b"GLIBCYH_3.", b"CXXABI_": b"CYHABI_"}
LIBGCC_VERSIONS = {b"GCC_": b"GD3_"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def libraries_of(binaries: list[Path], prefix: Path) -> dict[str, Path]:
    listing = output_of("env", f"LD_LIBRARY_PATH={prefix / 'lib'}", "ldd", *binaries)
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def symbols_of(files: list[Path]) -> set[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", *files)
    # Type A is the name of a version.
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\n]+)", listing, re.MULTILINE))


def rename_versions(file: Path, versions: dict[bytes, bytes]) -> None:
    content = file.read_bytes()
    for old, new in versions.items():
        content = content.replace(b"\0" + old, b"\0" + new)
    file.write_bytes(content)


def give_own_libgcc(library: Path, prefix: Path) -> None:
    """For a library that needs arithmetic from a newer libgcc_s, and that never unwinds."""
    copy = library.with_name(PRIVATE_LIBGCC)
    shutil.copy(prefix / "lib" / LIBGCC, copy)
    for file in (library, copy):
        rename_versions(file, LIBGCC_VERSIONS)
    output_of("patchelf", "--set-soname", PRIVATE_LIBGCC, copy)
    output_of("patchelf", "--replace-needed", LIBGCC, PRIVATE_LIBGCC, library)


def forget_prefix(file: Path, prefix: Path) -> None:
    """OpenSSL reads its settings from the prefix, a path that anyone might own on another host."""
    old = bytes(prefix)
    file.write_bytes(file.read_bytes().replace(old, b"/nonexistent".ljust(len(old), b"/")))


def isolate(prefix: Path, folder: Path, binaries: list[Path]) -> None:
    copies, system = [], []
    for name, path in libraries_of(binaries, prefix).items():
        if name in FROM_THE_SYSTEM or not path.is_relative_to(prefix):
            system.append(path)
        else:
            copies.append(folder / (PRIVATE_LIBSTDCXX if name == LIBSTDCXX else name))
            shutil.copy(path, copies[-1])

    # The binaries export the standard library's templates that they use.
    templates = {name for name in symbols_of(binaries) if name.startswith("_Z")}
    private = (symbols_of(copies) | templates) - symbols_of(system)
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{name} {name}.rowfleet\n" for name in private)
        names.flush()
        for file in [*copies, *binaries]:
            rename_versions(file, LIBSTDCXX_VERSIONS)
            output_of("patchelf", "--rename-dynamic-symbols", names.name, file)
            output_of("patchelf", "--replace-needed", LIBSTDCXX, PRIVATE_LIBSTDCXX, file)
            output_of("patchelf", "--remove-rpath", file)
            forget_prefix(file, prefix)
    output_of("patchelf", "--set-soname", PRIVATE_LIBSTDCXX, folder / PRIVATE_LIBSTDCXX)
    give_own_libgcc(folder / "libhwy.so.1", prefix)  # It converts float16 as GCC 12 does.


if __name__ == "__main__":
    isolate(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
