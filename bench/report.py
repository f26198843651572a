"""Markdown tables of the results, with ratios and targets."""

import math
from collections import defaultdict

from bench.engines import ENGINES
from bench.results import BEST_PEER, NO_SEARCH, Figure

LEGEND = (
    '"Against" is how many times better: under 1 is a loss. "none" is a figure that could not be '
    "taken, as when an index never reaches the recall."
)

SHARE_OF_NO_SEARCH = 0.75

Line = dict[str, Figure]  # by engine


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shown(figure: Figure | None) -> str:
    if figure is None:
        return ""
    if figure.value is None:
        return "none"
    return ("more than " if figure.cut_short else "") + number(figure.value)


def subject_of(line: Line) -> Figure | None:
    return line.get(next(iter(line.values())).measure.subject)


def resolved(line: Line, engine: str) -> str:
    """Gives BEST_PEER the name of the peer that is best in this line."""
    if engine != BEST_PEER:
        return engine
    peers = [name for name in line if name in ENGINES and ENGINES[name].is_peer]
    return min(peers, key=lambda name: advantage(line, name) or math.inf, default=engine)


def advantage(line: Line, engine: str) -> float | None:
    """How many times better the subject is than this engine."""
    ours, theirs = subject_of(line), line.get(resolved(line, engine))
    if not (ours and theirs and ours.value and theirs.value) or min(ours.value, theirs.value) < 0:
        return None
    return ours.value / theirs.value if ours.measure.higher_is_better else theirs.value / ours.value


def advantage_text(line: Line, engine: str) -> str:
    factor, ours = advantage(line, engine), subject_of(line)
    # A line with a limit is a ratio or a recall already.
    if factor is None or ours is None or ours.measure.limit is not None:
        return ""
    return f"{'more than ' if line[engine].cut_short else ''}{number(factor)}x"


def target_cells(line: Line) -> list[str]:
    ours = subject_of(line)
    if ours is None:
        return ["", ""]
    measure = ours.measure
    if measure.limit is not None:
        sign = 1 if measure.higher_is_better else -1
        met = ours.value is not None and sign * ours.value >= sign * measure.limit
        return [f"{'≥' if sign > 0 else '≤'} {number(measure.limit)}", "yes" if met else "**no**"]
    if measure.advantage is None:
        return ["", ""]
    baseline = resolved(line, measure.baseline)
    factor = advantage(line, baseline)
    if factor is not None and factor >= measure.advantage:
        verdict = "yes"
    elif (advantage(line, NO_SEARCH) or 0) >= SHARE_OF_NO_SEARCH:
        verdict = f"yes, by {NO_SEARCH}"
    elif ours.value is None or (factor is not None and not line[baseline].cut_short):
        verdict = "**no**"
    else:
        verdict = "not known"
    return [f"≥ {number(measure.advantage)}x", verdict]


def table(figures: list[Figure], *, worst_first: bool) -> list[str]:
    lines: dict[tuple[str, str], Line] = defaultdict(dict)
    for figure in figures:
        lines[figure.data, figure.measure.name][figure.engine] = figure
    sets = list(dict.fromkeys(figure.data for figure in figures))
    keys = sorted(lines, key=lambda key: sets.index(key[0]))
    if worst_first:
        keys.sort(key=lambda key: advantage(lines[key], BEST_PEER) or math.inf)
    present = {figure.engine for figure in figures}
    engines = [name for name in (*ENGINES, NO_SEARCH) if name in present]
    others = [name for name in engines if name != figures[0].measure.subject]

    rows = [["Data", "Measure", *engines, *(f"Against {name}" for name in others), "Target", "Met"]]
    rows.append(["---", "---", *["---:"] * (len(rows[0]) - 3), "---"])
    for key in keys:
        values = [shown(lines[key].get(name)) for name in engines]
        factors = [advantage_text(lines[key], name) for name in others]
        rows.append([*key, *values, *factors, *target_cells(lines[key])])
    return ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]


def markdown(figures: list[Figure]) -> str:
    text = ["# Results", "", LEGEND]
    for suite in dict.fromkeys(figure.suite for figure in figures):
        own = [figure for figure in figures if figure.suite == suite]
        text += ["", f"## {suite}", "", *table(own, worst_first=suite == "wide")]
    return "\n".join(text) + "\n"
