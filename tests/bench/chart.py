"""Draws how far each ratio is from its target, as an SVG."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from bench.markdown import factor
from bench.targets import Target

# Each can be read on a white page and on a dark one, whose theme an image cannot ask for.
INK, MET, MISSED = "#737c87", "#2f8f83", "#d1652c"
WIDTH, ROW, TOP = 880, 24, 30
BASE_X, RATIO_X, GOAL_X, AXIS_X = 330, 440, 452, 705
# Pixels for a factor of two, and the most doublings that are drawn to either side.
STEP, STEPS = 38, 4


def render(targets: Sequence[Target]) -> str:
    measured = [(target, target.ratio) for target in targets if target.ratio is not None]
    bottom = TOP + ROW * len(measured)
    shapes = [
        text(BASE_X, TOP - 12, "Against"),
        text(RATIO_X, TOP - 12, "Ratio", "end"),
        text(GOAL_X, TOP - 12, "Target"),
        text(AXIS_X - 8, TOP - 12, "short of the target by", "end", MISSED),
        text(AXIS_X + 8, TOP - 12, "past it by", "start", MET),
        *axis(bottom),
    ]
    for index, (target, ratio) in enumerate(measured):
        shapes += row(target, ratio, TOP + ROW * index)
    height = bottom + ROW
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, "<title>Skep's speed and its targets</title>", *shapes, "</svg>\n"])


def axis(bottom: int) -> Iterator[str]:
    for step in range(-STEPS, STEPS + 1):
        x, opacity = AXIS_X + STEP * step, 0.25 if step else 1
        yield f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{INK}" opacity="{opacity}"/>'
        more = "+" if abs(step) == STEPS else ""
        yield text(x, bottom + 16, f"{2 ** abs(step)}x{more}" if step else "target", "middle")


def row(target: Target, ratio: float, y: int) -> list[str]:
    # Processor time is counted in ticks, so a ratio can be zero.
    doublings = math.log2(ratio / target.goal.bound) if ratio else -math.inf
    length = STEP * max(-STEPS, min(STEPS, -doublings if target.goal.at_most else doublings))
    colour = MET if target.met else MISSED
    work = target.work.replace("`", "") + (" (wrong answers)" if target.wrong else "")
    return [
        text(4, y + 16, work),
        text(BASE_X, y + 16, target.base),
        text(RATIO_X, y + 16, factor(ratio), "end", colour),
        text(GOAL_X, y + 16, str(target.goal)),
        f'<rect x="{AXIS_X + min(length, 0):.1f}" y="{y + 5}" width="{max(abs(length), 1):.1f}"'
        f' height="{ROW - 10}" fill="{colour}"/>',
    ]


def text(x: int, y: int, words: str, anchor: str = "start", colour: str = INK) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
