# /// script
# requires-python = ">=3.11"
# dependencies = ["filelock>=3.15", "platformdirs>=4", "py-rattler>=0.22,<0.31", "uv>=0.5"]
# ///
"""Run a command where R, R's mediation package, rpy2 and this checkout are installed.

    uv run r_reference/with_r.py pytest

The environment comes from conda-forge on first use and is kept in the user's cache folder.
"""

import asyncio
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rattler import VirtualPackage, install, solve
from uv import find_uv_bin

PROJECT = Path(__file__).resolve().parent.parent
# The R packages behind the stored outputs are pinned. rpy2 has no Linux wheel, so it comes too.
PACKAGES = [
    "python 3.12.*",
    "r-base 4.4.*",
    "r-mediation ==4.5.1",
    "r-sandwich 3.1.*",
    "r-suppdists 1.1.*",
    "r-lme4 1.1.*",
    "r-glmnet",
    "r-mgcv",
    "r-nnet",
    "r-pscl",
    "r-quantreg",
    "r-reticulate",
    "r-rjags",
    "r-survival",
    "r-timereg",
    "rpy2 3.6.*",
]


def build_r(prefix: Path) -> None:
    """Install `PACKAGES` into `prefix`, unless an earlier run finished doing so."""
    finished = prefix / ".finished"
    if finished.exists():
        return
    print(f"Building R in {prefix} (about 500 MB to download, once)", file=sys.stderr)

    async def build() -> None:
        records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
        await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())

    asyncio.run(build())
    finished.touch()


def install_project(prefix: Path) -> Path:
    """Install the locked dependencies into this checkout's own view of the R environment."""
    venv = PROJECT / ".venv-r"
    uv = find_uv_bin()
    python = ["--python", str(prefix / "bin" / "python")]
    subprocess.run(
        [uv, "venv", "-q", "--allow-existing", "--system-site-packages", *python, venv], check=True
    )
    groups = ["--no-default-groups", "--group", "test", "--group", "benchmark"]
    subprocess.run(
        [uv, "sync", "-q", "--frozen", "--project", PROJECT, *python, *groups],
        env=environment() | {"UV_PROJECT_ENVIRONMENT": str(venv)},
        check=True,
    )
    return venv


def environment() -> dict[str, str]:
    """Return the caller's variables, less those that point at another Python or R."""
    foreign = {"VIRTUAL_ENV", "R_LIBS", "R_LIBS_SITE"}
    return {name: value for name, value in os.environ.items() if name not in foreign}


def main(command: list[str]) -> None:
    """Replace this process with `command`, run inside the environment."""
    if not command:
        sys.exit(__doc__)
    cache = user_cache_path("pymediate", ensure_exists=True)
    prefix = cache / f"r-{hashlib.sha256(' '.join(PACKAGES).encode()).hexdigest()[:12]}"
    with FileLock(f"{prefix}.lock"):
        build_r(prefix)
        venv = install_project(prefix)
    variables = environment() | {
        "PATH": os.pathsep.join([str(venv / "bin"), str(prefix / "bin"), os.environ["PATH"]]),
        "R_HOME": str(prefix / "lib" / "R"),
        "R_LIBS_USER": str(prefix / "lib" / "R" / "library"),
        # The tests read this: with it they call R, and fail if they cannot.
        "PYMEDIATE_LIVE_R": "1",
    }
    os.execvpe(command[0], command, variables)


if __name__ == "__main__":
    main(sys.argv[1:])
