"""Every draw is seeded from (seed, epoch, purpose), so a resumed run needs no generator state."""

import hashlib


def seed_for(seed: int, epoch: int, purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{epoch}/{purpose}".encode()).digest()[:7])
