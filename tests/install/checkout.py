"""The project's files, as a user's clone would have them."""

import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def copy_checkout(destination):
    """With the changes that are not committed yet, and without what git ignores."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0")[:-1]:
        if (CHECKOUT / name).exists():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, destination / name, follow_symlinks=False)
    return destination
