"""Settings that hold for a whole process. The command line makes them; inside another program, none is made."""

import ctypes
import logging
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From <malloc.h>.

is_ours = False


def claim() -> None:
    global is_ours
    is_ours = True
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # `data/images.py` has a limit of its own.
    logging.getLogger("timm").setLevel(logging.CRITICAL)  # Its failures are raised as well.


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, so each step would fault its activations in anew."""
    if is_ours and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
