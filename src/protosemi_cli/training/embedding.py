"""Images to embeddings, by a frozen backbone. Each image is embedded once, and then read from the cache."""

import copy
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from protosemi_cli import process, ranks
from protosemi_cli.artifacts.files import digest, file_digest, write_bytes
from protosemi_cli.config import Config
from protosemi_cli.data import measures, pixels
from protosemi_cli.data.cache import Store, cache_folder
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.data.images import Framing
from protosemi_cli.errors import ProtosemiError
from protosemi_cli.models import quantised
from protosemi_cli.models.backbone import SMALL_IMAGE_SIDE, Backbone, Encoder, describe
from protosemi_cli.progress import note, track
from protosemi_cli.training.runtime import Runtime

CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 8 * 224**2, 256 * 224**2
SAVE_EVERY = 64
PROBE_IMAGES, LEAST_COSINE = 3, 0.97  # What a quantised backbone must keep of the float32 one's embeddings.


def choose_encoder(config: Config, data: Dataset, runtime: Runtime) -> Encoder:
    """The choice is cached, which spares later runs the seconds that timm takes to import."""
    weights = Path(config.backbone)
    source = (config.architecture, file_digest(weights)) if weights.is_file() else (config.backbone, None)
    may_quantise = config.network == "head" and config.precision == "auto" and runtime.device.type == "cpu"
    has_small_images = pixels.median_side(data) <= SMALL_IMAGE_SIDE
    store, key = Store("backbones"), digest(source, config.image_size, has_small_images, may_quantise, runtime.bf16)
    for _, stored in store.get([key]):
        return Encoder.from_dict(json.loads(stored))
    encoder = replace(
        describe(source[0], source[1], config.image_size, has_small_images),
        precision="bf16" if runtime.bf16 else "float32",
    )
    encoder = _quantised_if_it_suits(encoder, config.backbone, data) if may_quantise else encoder
    store.put([(key, json.dumps(asdict(encoder)).encode())])
    return encoder


def load_backbone(source: str, encoder: Encoder) -> Backbone:
    """`source` is a timm name or a weights file."""
    if encoder.weights and file_digest(Path(source)) != encoder.weights:
        raise ProtosemiError(f"{source} no longer holds the weights that this run was trained with.")
    return Backbone(encoder, source).eval()


def embed(
    data: Dataset, encoder: Encoder, framing: Framing, backbone: str | Backbone, runtime: Runtime, shared: bool
) -> np.ndarray:
    """[N, D]. With `shared`, every rank makes this call and takes a part of the work."""
    if encoder.precision == "bf16" and not runtime.bf16:  # The nearest that this device has.
        encoder = replace(encoder, precision="float32")
    mine = range(ranks.RANK, len(data), ranks.COUNT) if shared else range(len(data))
    rows = {data.contents[row]: row for row in (0, *mine)}
    store = Store(f"embeddings-{digest(asdict(encoder), asdict(framing))}")
    vectors = {content: np.frombuffer(blob, dtype=np.float32) for content, blob in store.get(list(rows))}
    if new := [content for content in rows if content not in vectors]:
        note(
            f"Embedding {len(new):,} images with {encoder.architecture} at {encoder.size} px in {encoder.precision}; "
            f"{len(vectors):,} cached."
        )
        work = _in_onnx_runtime if encoder.is_quantised else _in_torch
        results = zip(
            new, work(data, [rows[content] for content in new], encoder, framing, backbone, runtime), strict=True
        )
        with track("Embedding", len(new), "images") as advance:
            while done := list(islice(results, SAVE_EVERY)):
                advance(len(done))
                vectors |= {content: vector for content, (vector, _) in done}
                measures.remember(framing, ((content, measured) for content, (_, measured) in done))
                store.put((content, vector.tobytes()) for content, (vector, _) in done)
    result = np.zeros((len(data), len(vectors[data.contents[0]])), dtype=np.float32)
    for row in mine:
        result[row] = vectors[data.contents[row]]
    return ranks.add_up(torch.from_numpy(result)).numpy() if shared else result


def _decode(data: Dataset, row: int, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    square = pixels.square(data, row, framing)
    return square, measures.measure(square[None])


def _in_onnx_runtime(
    data: Dataset, rows: list[int], encoder: Encoder, framing: Framing, backbone: str | Backbone, runtime: Runtime
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each core takes whole images, from the file to the embedding, so none waits for another."""
    if not _onnx_path(encoder).is_file():
        model = load_backbone(backbone, encoder) if isinstance(backbone, str) else backbone
        write_bytes(_onnx_path(encoder), quantised.quantise(model, encoder.size, encoder.precision).SerializeToString())
    run = quantised.runner(_onnx_path(encoder).read_bytes())

    def work(row: int) -> tuple[np.ndarray, np.ndarray]:
        square, measured = _decode(data, row, framing)
        return run(square), measured

    return pixels.in_parallel(work, rows, per_task=4)


def _in_torch(
    data: Dataset, rows: list[int], encoder: Encoder, framing: Framing, backbone: str | Backbone, runtime: Runtime
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    runtime = replace(runtime, bf16=encoder.precision == "bf16")
    model = load_backbone(backbone, encoder) if isinstance(backbone, str) else copy.deepcopy(backbone)
    runtime.place(model)
    process.keep_freed_memory()
    if runtime.bf16:  # Cast once; autocast would do so for every batch.
        model.model.bfloat16()
    size = max(1, (CPU_BATCH_PIXELS if runtime.device.type == "cpu" else GPU_BATCH_PIXELS) // encoder.size**2)
    decoded = pixels.in_parallel(lambda row: _decode(data, row, framing), rows)
    while batch := list(islice(decoded, size)):
        squares, measured = zip(*batch, strict=True)
        with torch.no_grad(), runtime.autocast():
            vectors = model(torch.from_numpy(np.stack(squares)).to(runtime.device).float())
        yield from zip(vectors.float().cpu().numpy(), measured, strict=True)


def _quantised_if_it_suits(encoder: Encoder, source: str, data: Dataset) -> Encoder:
    backbone = load_backbone(source, encoder)
    if not quantised.is_mostly_linear(backbone):
        return encoder
    framing = Framing(encoder.size, interpolation=encoder.interpolation, levels=data.levels)
    probe = np.stack([pixels.square(data, row, framing) for row in range(min(PROBE_IMAGES, len(data)))])
    with torch.no_grad():
        exact = backbone(torch.from_numpy(probe).float())
    for precision in quantised.LARGEST_WEIGHTS:
        try:
            model = quantised.quantise(backbone, encoder.size, precision).SerializeToString()
            found = torch.from_numpy(np.stack(list(map(quantised.runner(model), probe))))
        except Exception as error:  # The exporter and the runtime each have their own.
            note(
                f"{encoder.architecture} cannot run in int8 ({type(error).__name__}), "
                f"so it runs in {encoder.precision}."
            )
            break
        if torch.cosine_similarity(found, exact).mean() >= LEAST_COSINE:
            write_bytes(_onnx_path(chosen := replace(encoder, precision=precision)), model)
            return chosen
    return encoder


def _onnx_path(encoder: Encoder) -> Path:
    return cache_folder() / f"backbone-{digest(asdict(encoder))}.onnx"
