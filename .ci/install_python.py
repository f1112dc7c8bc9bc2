# /// script
# requires-python = ">=3.11"
# dependencies = ["py-rattler>=0.22,<0.31"]
# ///
"""Install a Python from conda-forge: uv run .ci/install_python.py VERSION FOLDER"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(version: str, folder: str) -> None:
    wanted = [f"python {version}.*"]
    records = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
