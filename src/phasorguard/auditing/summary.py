"""An audit's results, and the tables that show them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from phasorguard.core.display import html_table


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def checks_of(checks: dict[str, tuple[float, float]]) -> list[dict[str, Any]]:
    """From each check's value and limit."""
    return [
        {"check": name, "value": float(value), "limit": limit, "passed": bool(value <= limit)}
        for name, (value, limit) in checks.items()
    ]


def _percent(cell: dict[str, Any]) -> str:
    if cell["value"] is None:
        return "no cases"
    digits = 2 if cell.get("of", 0) > 2000 else 1
    value, low, high = (f"{100 * cell[key]:.{digits}f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})" + (f" of {cell['of']:,}" if "of" in cell else "")


class Audit(dict[str, Any]):
    """The results as JSON holds them. Scores are shares, with 95 % intervals."""

    @property
    def heading(self) -> str:
        if self["task"] == "stability":
            return "{model} on {cases:,} cases, {steps} steps an attack; seed {seed}".format(**self)
        return (
            f"{self['model']} on {self['windows']} windows of {self['data']}; seed {self['seed']}. "
            f"Gradients are {self['gradient']}."
        )

    @property
    def tables(self) -> list[Table]:
        checks = [
            [
                one["check"],
                f"{100 * one['value']:.1f}",
                f"{100 * one['limit']:g}",
                "passed" if one["passed"] else "FAILED",
            ]
            for one in self["checks"]
        ]
        own = self._events() if self["task"] == "events" else self._stability()
        title = "Checks on the audit itself. If one fails, the model may do worse than shown"
        return [*own, Table(title, ["Check", "%", "Limit", "Result"], checks)]

    def to_frame(self) -> pl.DataFrame:
        """A row for each score: its path in the JSON, its value and its interval."""

        def scores(node: Any, *path: object) -> Iterator[dict[str, Any]]:
            if isinstance(node, list):
                for row in filter(lambda row: isinstance(row, dict), node):
                    yield from scores(row, *path, row.get("budget", row.get("tve")))
            elif isinstance(node, dict) and "low" in node:
                name = " / ".join(map(str, path))
                yield {"score": name} | {key: node[key] for key in ("value", "low", "high")}
            elif isinstance(node, dict):
                for key, child in node.items():
                    yield from scores(child, *path, key)

        return pl.DataFrame(list(scores(self)))

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in self.tables)

    def _events(self) -> list[Table]:
        scores = {"No attack": self["clean"]}
        for name, cell in self["blind"].items():
            scores[
                f"{name} on {'a surrogate' if name == 'Transfer' else 'the bare classifier'}"
            ] = cell
        for name, cell in self["informed"].items():
            draws = f"{cell['draws']} draw" + "s" * (cell["draws"] > 1)
            scores[f"Worst so far, with {name}: {cell['steps']} steps, {draws}"] = cell
        scores |= {"Worst case": self["worst_case"], "Worst of ten draws": self["worst_of_ten"]}
        outcomes = {
            f"Events {what}": self[f"events_{what}"] for what in ("hidden", "misnamed", "forged")
        }
        aimed = dict(self["hiding"])
        if insider := self.get("insider"):
            held = f"Anything on {insider['held']} of {insider['pmus']} PMUs"
            aimed[f"{held} (corroborated forgeries only)"] = insider
        keys, certificate = (
            ("found_before", "found", "forged_before", "forged"),
            self["certificate"],
        )
        certified = {f"Right, to radius {r}": cell for r, cell in certificate["accuracy"].items()}

        def listed(title: str, heading: str, cells: dict[str, Any]) -> Table:
            return Table(title, ["", heading], [[name, _percent(c)] for name, c in cells.items()])

        return [
            listed("At 0.05 of each trace's standard deviation", "Macro F1, %", scores),
            listed("What the worst case does to windows that were right", "%", outcomes),
            Table(
                "Attacks that aim to hide a sizeable event, or to forge one in a normal window",
                ["Budget", "Found before, %", "Found, %", "False before, %", "Forged, %"],
                [[name, *(_percent(row[key]) for key in keys)] for name, row in aimed.items()],
            ),
            Table(
                "Accuracy against budget, with the budget of the median trace",
                ["Standard deviations", "% of voltage", "mHz", "MW", "Accuracy, %"],
                [
                    [
                        *(f"{row[key]:.2g}" for key in ("budget", "voltage_percent", "mhz", "mw")),
                        _percent(row["accuracy"]),
                    ]
                    for row in self["curve"]
                ],
            ),
            listed("Bad data", "Macro F1, %", self["bad_data"]),
            listed(
                "Certified L2 radius, in units of P {:g}, Q {:g}, V {:g} and F {:g}".format(
                    *certificate["sigma"]
                ),
                "%",
                certified | {"Abstained": certificate["abstained"]},
            ),
        ]

    def _stability(self) -> list[Table]:
        rows = {"None": self["clean"], "Random, within 1 % TVE": self["random_error"]}
        rows |= {f"Attack, {100 * row['tve']:g} % TVE": row for row in self["curve"]}
        keys, horizon_s = list(self["clean"]["default"]), self.get("horizon_s")
        reach = f"over {horizon_s:g} s" if horizon_s else "over the horizon of the model's labels"
        return [
            Table(
                f"Verdicts {reach}, with every phasor moved ({mode})",
                ["Error", *(f"{key.replace('_', ' ').capitalize()}, %" for key in keys)],
                [[name, *(_percent(row[mode][key]) for key in keys)] for name, row in rows.items()],
            )
            for mode in self["clean"]
        ]
