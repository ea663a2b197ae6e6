"""A run's decisions: those in its log, those given to this command, and edits to the tables that it wrote."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from protosemi_cli.artifacts import files
from protosemi_cli.artifacts import run as layout
from protosemi_cli.artifacts.run import RunFolder
from protosemi_cli.artifacts.tables import read_table, write_table
from protosemi_cli.data.dataset import Dataset
from protosemi_cli.decisions import log
from protosemi_cli.decisions.files import read_decisions
from protosemi_cli.decisions.log import Log, Samples, Standing
from protosemi_cli.errors import ProtosemiError, listing
from protosemi_cli.progress import note
from protosemi_cli.stages.context import RunContext

EDITABLE = ("labels.csv", "test.csv")
LOST = "lost"  # In place of the content of a sample that format 1 knew only by its id, and that has changed.


@dataclass(frozen=True)
class Review:
    context: RunContext
    samples: Samples
    is_of_new_data: bool = False

    @staticmethod
    def of_data(context: RunContext) -> "Review":
        """For a warm-up that is about to start."""

        def make() -> Review:
            data, config = context.source.training, context.config
            classes, test = data.classes(), context.source.test
            return Review(
                context,
                Samples.of(
                    log.identities(data, classes, config),
                    test and log.identities(test, classes, config),
                    classes,
                    config,
                ),
                True,
            )

        return context.once("review of the data", None, make)

    @staticmethod
    def of_run(context: RunContext) -> "Review":
        """For the samples as they were stored."""
        run, classes, evaluated = context.run, context.classes, context.run.record("eval")

        def make() -> Review:
            samples, test = context.samples, None
            if "content" not in samples:
                data = context.data_if_unchanged()
                samples = samples.assign(
                    content=log.identities(data, classes, context.config)["content"] if data else ""
                )
            if evaluated and layout.TEST_TABLE in evaluated.outputs:
                test = read_table(run.file("eval", layout.TEST_TABLE))
            return Review(context, Samples.of(samples, test, classes, context.config))

        return context.once("review of the run", (run.finished("warmup").id, evaluated and evaluated.id), make)

    @property
    def log(self) -> Log:
        return Log(self.context.run.path)

    @cached_property
    def incoming(self) -> pd.DataFrame:
        """From this command's files. Of two files that decide one sample, the later wins."""
        stored, new = self.log.read(), [log.entries()]
        for path in self.context.decision_files:
            new.append(read_decisions(path, self.samples, pd.concat([stored, *new])))
            if new[-1].empty:
                note(f"{path.name} holds no decision that the run lacks.")
        return pd.concat(new)

    def standing(self, with_incoming: bool = True) -> Standing:
        entries = pd.concat([self.log.read(), self.incoming]) if with_incoming else self.log.read()
        # An id alone, as format 1 stored it, might name another sample in other data.
        return Standing.of(entries.replace({"content": {"": LOST}}) if self.is_of_new_data else entries, self.samples)

    def store(self) -> None:
        self.log.add(self.incoming)

    def digest(self) -> str:
        """Of what a warm-up would learn."""
        decided = self.standing().labels
        decided = decided[decided["split"] == "train"]
        return files.digest(sorted(zip(self.samples.table["id"].iloc[decided.index], decided["label"], strict=True)))


def note_lapsed(standing: Standing) -> None:
    if standing.lapsed:
        note(
            f"{len(standing.lapsed):,} decisions have lapsed, because their samples are gone, were replaced, or were "
            f"relabelled in the data: {listing(standing.lapsed, 5)}. They stay in {layout.DECISIONS}."
        )


def log_version(run: RunFolder) -> str | None:
    """It changes with each new decision."""
    times = Log(run.path).read()["time"]
    return files.digest(times.tolist()) if (times != "").any() else None


def unlearnt(context: RunContext) -> int:
    """How many decisions the network was not trained with."""
    if not Log(context.run.path).path.is_file():
        return 0
    samples, standing = context.samples, Review.of_run(context).standing(with_incoming=False)
    verbs, labels = (standing.column(name, 0, len(samples)) for name in ("decision", "label"))
    return int((((verbs != "") != (samples["decision"] != "")) | (labels != samples["decided_label"])).sum())


def secure(run: RunFolder, upcoming: RunContext | None = None) -> None:
    """Before a command replaces anything: whatever a person has decided gets into the log, tied to its sample."""
    if not (run.settings() and run.record("warmup")):
        return
    context = RunContext(run=run, config=run.config())
    for candidate in filter(None, (context, upcoming)):
        _tie_to_content(context, candidate)
    for path in edited_tables(run):
        try:
            edits = read_decisions(path, Review.of_run(context).samples, Log(run.path).read())
        except ProtosemiError as error:
            raise ProtosemiError(f"{error} Mend that edit, or move the file away: `report` writes it anew.") from None
        copy = run.path / "edited" / f"{path.stem}-{files.file_digest(path)[:8]}.csv"
        if not copy.exists():
            with files.replacing(copy) as partial:
                shutil.copyfile(path, partial)
            Log(run.path).add(edits)
            note(f"{path} was edited. {len(edits):,} decisions in it are now stored, and {copy} is a copy of it.")


def edited_tables(run: RunFolder) -> list[Path]:
    written = record.outputs if (record := run.record("report")) else {}
    paths = [run.path / "report" / name for name in EDITABLE if name in written]
    return [path for path in paths if path.is_file() and files.file_digest(path) != written[path.name]]


def give_up_untied(run: RunFolder) -> None:
    """Before other data is trained on: an id alone might now name another sample."""
    if (Log(run.path).read()["content"] == "").any():
        with Log(run.path).editing() as stored:
            write_table(Log(run.path).path, stored.assign(content=stored["content"].replace("", LOST)))


def _tie_to_content(stored_run: RunContext, candidate: RunContext) -> None:
    """Format 1 knew a decision's sample by id alone. The `candidate`'s data may be the one that it was made on."""
    book = Log(stored_run.run.path)
    if not (book.read()["content"] == "").any():
        return
    try:
        data = candidate.source.training
    except (ProtosemiError, OSError):
        return
    if not _is_same_or_grown(data, stored_run, candidate):
        return
    contents = log.identities(data, stored_run.classes, candidate.config).set_index("id")["content"]
    given = stored_run.samples.set_index("id")["given_label"]
    with book.editing() as stored:
        is_untied = stored["content"] == ""
        stored["content"] = stored["content"].mask(is_untied, stored["id"].map(contents).fillna(LOST))
        stored["given_label"] = stored["given_label"].mask(is_untied, stored["id"].map(given).fillna(""))
        write_table(book.path, stored)


def _is_same_or_grown(data: Dataset, stored_run: RunContext, candidate: RunContext) -> bool:
    before = stored_run.run.finished("warmup").inputs["data"]
    if isinstance(data.inputs, np.ndarray):
        return data.first(len(stored_run.samples)).fingerprints["data"] == before
    return data.fingerprints["data"] == before or candidate.config.data == stored_run.config.data
