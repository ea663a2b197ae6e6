"""From a data set to the array that a network reads: bytes, or embeddings from a cached backbone."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from protosemi_cli import ranks
from protosemi_cli.artifacts.files import digest, file_digest
from protosemi_cli.config import Config
from protosemi_cli.data import pixels
from protosemi_cli.data.cache import Store
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.images import Framing
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.models.backbone import Backbone, Encoder, describe
from protosemi_cli.progress import note, track
from protosemi_cli.training.runtime import Runtime, keep_freed_memory

SCRATCH_SIZE = 32
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 8 * 224**2, 256 * 224**2
SAVE_EVERY = 256


def choose_encoder(config: Config, data: Dataset) -> Encoder | None:
    if data.is_embedded and config.network != "head":
        raise ProtosemiError(f"The {config.recipe} recipe trains on images. For embeddings, use --recipe pretrained.")
    if data.is_embedded or config.network not in ("head", "finetune"):
        return None
    weights = Path(config.backbone)
    architecture, content = (
        (config.architecture, file_digest(weights)) if weights.is_file() else (config.backbone, None)
    )
    return describe(architecture, content, config.image_size, pixels.median_side(data))


def framing(config: Config, encoder: Encoder | None) -> Framing:
    if encoder:
        return Framing(encoder.size, encoder.crop_pct, encoder.crop_mode, encoder.interpolation)
    return Framing(SCRATCH_SIZE if config.image_size == "auto" else config.image_size)


def load_backbone(config: Config, encoder: Encoder) -> Backbone:
    if encoder.weights and file_digest(Path(config.backbone)) != encoder.weights:
        raise ProtosemiError(f"{config.backbone} no longer holds the weights that this run was trained with.")
    return Backbone(encoder, config.backbone).eval()


def encode(data: Dataset, config: Config, encoder: Encoder | None, runtime: Runtime, shared: bool) -> np.ndarray:
    """With `shared`, every rank makes this call and takes a part of the work."""
    if isinstance(data.inputs, np.ndarray) and data.is_embedded:
        return data.inputs
    if config.network != "head":
        return pixels.byte_images(data, framing(config, encoder))
    if encoder is None:
        raise ProtosemiError("This run was trained on embeddings, so it needs embeddings from the same model.")
    mine = range(ranks.RANK, len(data), ranks.COUNT) if shared else range(len(data))
    digests = pixels.content_digests(data)
    vectors = _vectors({digests[row]: row for row in (0, *mine)}, data, config, encoder, runtime)
    result = np.zeros((len(data), len(vectors[digests[0]])), dtype=np.float32)
    for row in mine:
        result[row] = vectors[digests[row]]
    return ranks.add_up(torch.from_numpy(result)).numpy() if shared else result


def _vectors(
    rows: dict[str, int], data: Dataset, config: Config, encoder: Encoder, runtime: Runtime
) -> dict[str, np.ndarray]:
    """Embeddings by content digest. Only what the cache lacks is computed, and it is saved as it comes."""
    store = Store(f"embeddings-{digest(asdict(encoder), runtime.bf16)}")
    vectors = {key: np.frombuffer(blob, dtype=np.float32) for key, blob in store.get(list(rows))}
    new = [key for key in rows if key not in vectors]
    if not new:
        return vectors
    note(f"Embedding {len(new):,} images with {encoder.architecture} at {encoder.size} px; {len(vectors):,} cached.")
    backbone = load_backbone(config, encoder)
    runtime.place(backbone)
    keep_freed_memory()
    if runtime.bf16:  # Cast once; autocast would do so for every batch.
        backbone.model.bfloat16()
    size = max(1, (CPU_BATCH_PIXELS if runtime.device.type == "cpu" else GPU_BATCH_PIXELS) // encoder.size**2)
    squares = pixels.squares(data, [rows[key] for key in new], framing(config, encoder))
    saved = 0
    with track("Embedding", len(new), "images") as advance, torch.no_grad(), runtime.autocast():
        for start in range(0, len(new), size):
            keys = new[start : start + size]
            batch = torch.from_numpy(np.stack(list(islice(squares, size)))).to(runtime.device)
            vectors.update(zip(keys, backbone(batch.float()).float().cpu().numpy(), strict=True))
            done = start + len(keys)
            if done - saved >= SAVE_EVERY or done == len(new):
                store.put((key, vectors[key].tobytes()) for key in new[saved:done])
                saved = done
            advance(len(keys))
    return vectors
