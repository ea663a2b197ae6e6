"""Stage 4: semi-supervised training (Eq. 6–8), with a new split each epoch."""

from protosemi_cli import ranks
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.files import read_tensors, write_tensors
from protosemi_cli.method.posterior import Posterior
from protosemi_cli.method.prototypes import Nearest, nearest, prototypes
from protosemi_cli.method.repartition import choose_circles
from protosemi_cli.method.scores import row_scores
from protosemi_cli.method.split import Partition, packed, split, unpacked
from protosemi_cli.stages.epochs import Epochs
from protosemi_cli.stages.job import Job, Outcome
from protosemi_cli.stages.repartition import apply_circles
from protosemi_cli.training.lesson import Lesson, cross_entropy, semi_supervised


def perform(job: Job, key: str) -> Outcome:
    config, bench = job.config, job.bench
    labels, selector = bench.labels, bench.selector
    end = config.warmup_epochs if config.ablation == "no-semi" else config.epochs
    epochs = Epochs(job, "train", key, bench.network(), end)
    epochs.load("warmup")
    model = epochs.trainer.teacher
    if not epochs.carried:
        stored = read_tensors(job.run.file("repartition", layout.PARTITION_TENSORS))
        epochs.carried = {name: tensor.to(bench.runtime.device) for name, tensor in stored.items()}

    def lesson_of(partition: Partition, epoch: int) -> Lesson:
        if config.ablation in ("cross-entropy", "no-semi"):
            return cross_entropy(labels)
        return semi_supervised(config, labels, partition, epoch)

    def split_anew(epoch: int) -> tuple[Partition, Posterior]:
        last = unpacked(epochs.carried)
        result = selector.assess(model, last.beliefs, epoch, class_weights=lesson_of(last, epoch).class_weights)
        return split(result.teaching, last.label, labels), result

    def prepare(epoch: int) -> tuple[Lesson, dict[str, int]]:
        if config.ablation == "cross-entropy":
            return cross_entropy(labels), {}
        since_warmup = epoch - config.warmup_epochs
        is_due = since_warmup > 0 and since_warmup % config.split_every == 0
        partition = split_anew(epoch)[0] if is_due else unpacked(epochs.carried)
        if is_due and since_warmup < config.repartition_epochs:
            embeddings = selector.embeddings(model, epoch)
            near = nearest(embeddings, prototypes(embeddings, partition, labels.class_count))
            partition = apply_circles(config, partition, near, labels.active, epoch)[0]
        epochs.carried = {name: ranks.from_leader(tensor) for name, tensor in packed(partition).items()}
        figures = {"confident": partition.confident, "corrected": partition.label != labels.given}
        lesson = lesson_of(unpacked(epochs.carried), epoch)
        return lesson, {name: int(rows.sum()) for name, rows in figures.items()}

    epochs.run(prepare)

    partition, result = split_anew(end)
    embeddings = selector.embeddings(model, end)
    centres = prototypes(embeddings, partition, labels.class_count)
    scores = row_scores(result, labels.given, embeddings, centres)
    circles = choose_circles(config.alpha, config.beta, Nearest.from_scores(scores), partition)
    if ranks.IS_LEADER:
        write_tensors(job.run.path / "train" / layout.SCORES, scores | {"prototypes": centres})
    outputs = [layout.CHECKPOINT, layout.METRICS, layout.SCORES]
    return Outcome(outputs, epochs.summary() | {"alpha": circles.alpha, "beta": circles.beta})
