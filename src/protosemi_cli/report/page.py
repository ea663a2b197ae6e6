"""The review page. As `index.html` it is one file that holds its own cards, and `review` serves the same code."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from protosemi_cli.artifacts.files import digest
from protosemi_cli.artifacts.tables import FORMULA
from protosemi_cli.report import account, figures, measures
from protosemi_cli.report.cards import Cards
from protosemi_cli.report.tables import Table
from protosemi_cli.report.thumbnails import data_uri, thumbnails

ASSETS = Path(__file__).parent / "assets"
MOST_SUSPECTS, MOST_IN_OTHER_LISTS = 5000, 1000
CARD_SIDE, NEIGHBOUR_SIDE = 176, 64
CARD_BYTES, NEIGHBOUR_BYTES = 15 * 10**6, 5 * 10**6
NEIGHBOUR_PICTURES = 4000
LISTED_CLASSES = 1000


@dataclass(frozen=True, kw_only=True)
class Page:
    run: Path
    cards: Cards
    result: Mapping[str, Any]
    tables: list[Table]
    history: pd.DataFrame

    def as_file(self) -> str:
        """Its size is bounded, so the lists take turns in giving their next card."""
        lists = {
            name: keys[: MOST_SUSPECTS if name == "suspects" else MOST_IN_OTHER_LISTS]
            for name, keys in self.cards.lists(MOST_SUSPECTS).items()
        }
        keys = list(dict.fromkeys(key for turn in zip_longest(*lists.values()) for key in turn if key is not None))
        pictures: dict[int, str] = {}
        if self.cards.has_pictures:
            pictures = self._pictures(keys, CARD_SIDE, CARD_BYTES)
            keys = keys[: len(pictures)]
        cards, kept = self.cards.of(keys), set(keys)
        if self.cards.has_pictures:
            others = dict.fromkeys(
                other[0] for part in ("group", "neighbours") for card in cards for other in card[part]
            )
            pictures |= self._pictures(
                [key for key in others if key not in kept][:NEIGHBOUR_PICTURES], NEIGHBOUR_SIDE, NEIGHBOUR_BYTES
            )
        overview = self.cards.overview({name: [key for key in listed if key in kept] for name, listed in lists.items()})
        # The browser keeps decisions under the run's place, which outlasts retraining and is no other run's.
        return self._render(
            {
                "overview": overview,
                "cards": cards,
                "pictures": pictures,
                "storageKey": f"protosemi {digest(str(self.run))}",
            }
        )

    def as_served(self) -> str:
        return self._render(None)

    def _pictures(self, keys: list[int], side: int, budget: int) -> dict[int, str]:
        """Of the first keys, as far as the budget goes. It is blank for a sample whose data is gone."""
        sources = [self.cards.source_of(key) for key in keys]
        streams = {
            id(data): thumbnails(data, [row for other, row in sources if other is data], side)
            for data in filter(None, (self.cards.data, self.cards.test))
        }
        kept = {}
        for key, (data, _) in zip(keys, sources, strict=True):
            picture = next(streams[id(data)]) if data else ""
            if (budget := budget - len(picture)) < 0:
                break
            kept[key] = picture
        return kept

    def _render(self, embedded: dict[str, Any] | None) -> str:
        findings = self.cards.findings
        classes = measures.class_changes(findings)
        plots = {
            "similarities": figures.similarities(findings),
            "curves": figures.curves(self.history, len(findings.table), findings.config.warmup_epochs),
        }
        environment = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)
        environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        return environment.get_template("index.html").render(
            run=self.run.name,
            findings=findings,
            result=self.result,
            tables=self.tables,
            not_predictive=account.NOT_PREDICTIVE,
            accuracy=account.accuracy_sentences(self.result),
            lacks_data=self.cards.data is None,
            classes=classes.nlargest(LISTED_CLASSES, "lost").sort_values("class").to_dict("records"),
            annotators=[]
            if findings.annotators is None
            else findings.annotators.head(LISTED_CLASSES).to_dict("records"),
            plots={name: data_uri("svg+xml", figures.render(plot, "svg")) for name, plot in plots.items()},
            embedded=embedded and embedded | {"formula": FORMULA.pattern},
        )
