"""Copies the libraries that an installed tree needs into its lib/tfc, with their licences.

bundle.py TREE SYSROOT, where SYSROOT is the conda environment that it was built in.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

LOADED_AT_RUN_TIME = ["libunwind.so.8"]


def patchelf(root: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([root / "bin" / "patchelf", *arguments], text=True)


def needed_by(files: list[Path], root: Path) -> set[str]:
    """Those that the environment has, which leaves out glibc."""
    found = set(LOADED_AT_RUN_TIME)
    pending = [*files, *(root / "lib" / name for name in found)]
    while pending:
        for name in set(patchelf(root, "--print-needed", pending.pop()).split()) - found:
            if (root / "lib" / name).exists():
                found.add(name)
                pending.append(root / "lib" / name)
    return found


def copy_licences(libraries: set[str], root: Path, folder: Path) -> None:
    files = {str((root / "lib" / name).resolve().relative_to(root)) for name in libraries}
    notices = ["These libraries are conda-forge's builds. Its recipes give their sources.", ""]
    for record in sorted(root.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if not files & set(package["files"]):
            continue
        notices.append(f"{package['name']} {package['version']}: {package['license']}")
        texts = Path(package["extracted_package_dir"], "info", "licenses")
        shared = [root / file for file in package["files"] if file.startswith("share/licenses/")]
        for text in [*shared, *(file for file in texts.rglob("*") if file.is_file())]:
            (folder / package["name"]).mkdir(parents=True, exist_ok=True)
            shutil.copy(text, folder / package["name"])
        if not (folder / package["name"]).exists():
            sys.exit(f"{package['name']} has no licence text in {texts}; remove {root}, and retry")
    (folder / "NOTICE").write_text("\n".join(notices) + "\n")


def main(tree: Path, root: Path) -> None:
    own = [*tree.glob("bin/*"), *tree.glob("lib/*.so")]
    subprocess.run(["strip", "--strip-debug", *own], check=True)
    libraries = needed_by(own, root)
    (tree / "lib" / "tfc").mkdir()
    for name in libraries:
        shutil.copy(root / "lib" / name, tree / "lib" / "tfc")
    # conda's compiler adds its own folder to the search path.
    for file in own:
        patchelf(root, "--force-rpath", "--set-rpath", "$ORIGIN/../lib/tfc", file)
    copy_licences(libraries, root, tree / "share" / "doc" / "tfc" / "licences")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
