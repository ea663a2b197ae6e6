"""A run under review. Decisions go to disk at once, and a thread refits the label model behind them."""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from protosemi_cli.artifacts.files import digest
from protosemi_cli.artifacts.run import STAGES
from protosemi_cli.decisions import log
from protosemi_cli.decisions.log import Log, Standing
from protosemi_cli.errors import ProtosemiError, require
from protosemi_cli.report.cards import Cards
from protosemi_cli.stages import report
from protosemi_cli.stages.context import RunContext
from protosemi_cli.stages.format_1 import open_stored
from protosemi_cli.stages.request import Request, finished_context
from protosemi_cli.workflow.analysis import Analysis

MOST_LISTED, MOST_QUESTIONS = 100_000, 500
SECONDS_BETWEEN_LOOKS = 1.0  # For decisions from other commands, and for a retrained run.


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What the server answers from. It is replaced whole, so no request sees half of an update."""

    context: RunContext
    analysis: Analysis
    cards: Cards
    html: str  # Its tables are as they were when the run was opened.
    samples: str  # Changes when the samples do, and with them the meaning of a card's key.
    stage_ids: tuple[str | None, ...]
    log_stamp: tuple[int, int] | None = None
    overview: dict[str, Any]


class Session:
    def __init__(self, request: Request) -> None:
        self.request, self.log = request, Log(request.run)
        self.problem = ""
        self._has_news, self._is_closed, self._storing = threading.Event(), threading.Event(), threading.Lock()
        self.snapshot = self._refitted(self._opened())
        self._thread = threading.Thread(target=self._keep_up, daemon=True)

    def __enter__(self) -> "Session":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed.set()
        self._has_news.set()
        self._thread.join()

    def store(self, made: list[dict[str, str]]) -> list[dict[str, str]]:
        """Returns the entries as they are now on disk."""
        known = self.snapshot.analysis.known
        entries = log.entries(made).map(str)
        places = known.places(entries)
        is_labelled = (
            entries["label"].isin(known.classes)
            | entries["decision"].isin(["drop", "undo"])
            | (entries["issue"] != "label")
        )
        require(bool((places >= 0).all()), "the run no longer has this sample")
        require(
            bool(
                (entries["decision"].isin(log.VERBS) & entries["issue"].isin(["label", *log.FLAGS]) & is_labelled).all()
            ),
            "it is not a decision that this run can take",
        )
        with self._storing:
            entries = entries.assign(
                has_copy=np.where(known.has_copy[places], "yes", ""), time=log.timestamp(), source="review"
            )
            self.log.add(entries)
        self._has_news.set()
        return entries.to_dict("records")

    def _keep_up(self) -> None:
        while True:
            self._has_news.wait(SECONDS_BETWEEN_LOOKS)
            self._has_news.clear()
            if self._is_closed.is_set():
                return
            try:
                snapshot = self._opened() if self._is_retrained() else self.snapshot
                if snapshot is not self.snapshot or snapshot.log_stamp != self._log_stamp():
                    self.snapshot, self.problem = self._refitted(snapshot), ""
            except (ProtosemiError, OSError) as error:
                self.problem = f"Your decisions are saved, but the model cannot learn from them now: {error}"

    def _stage_ids(self, context: RunContext) -> tuple[str | None, ...]:
        return tuple(context.run.upstream(STAGES[-1]).values())

    def _is_retrained(self) -> bool:
        """While a retraining is under way, the review goes on with the model that it has."""
        run = self.snapshot.context.run
        return (
            self._stage_ids(self.snapshot.context) != self.snapshot.stage_ids
            and run.states(run.config())["eval"] == "done"
        )

    def _log_stamp(self) -> tuple[int, int] | None:
        status = self.log.path.stat() if self.log.path.is_file() else None
        return (status.st_mtime_ns, status.st_size) if status else None

    def _opened(self) -> Snapshot:
        context = finished_context(self.request, "repartition")
        stage_ids, analysis = self._stage_ids(context), open_stored(context).analysis()
        data = context.data_if_unchanged("The review shows the data as it was, without pictures or extra columns.")
        analysis.model.prepare_to_learn()
        page = report.page_of(context, analysis.findings(Standing.of(self.log.read(), analysis.known)), data)
        samples = digest(int(pd.util.hash_pandas_object(analysis.known.table).sum()))
        return Snapshot(
            context=context,
            analysis=analysis,
            cards=page.cards,
            html=page.as_served(),
            samples=samples,
            stage_ids=stage_ids,
            overview={},
        )

    def _refitted(self, snapshot: Snapshot) -> Snapshot:
        stamp, analysis = self._log_stamp(), snapshot.analysis
        cards = replace(snapshot.cards, findings=analysis.findings(Standing.of(self.log.read(), analysis.known)))
        lists = cards.lists(MOST_LISTED)
        overview = cards.overview(lists | {"next": lists["next"][:MOST_QUESTIONS]})
        overview |= {"samples": snapshot.samples, "version": digest(stamp, snapshot.stage_ids)}
        return replace(snapshot, cards=cards, log_stamp=stamp, overview=overview)
