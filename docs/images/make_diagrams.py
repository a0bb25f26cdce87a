"""Draws mapping.svg and memory-plan.svg beside this file, from the results of real runs."""

import re
from html import escape
from math import prod
from pathlib import Path
from textwrap import wrap

import yaml

import zigzag_plus

HERE = Path(__file__).parent
WIDTH = 900
INK, GREY, RULE = "#222", "#666", "#ccc"
# The fill and the outline of a memory: off the chip, shared on the chip, and inside the array.
OFF_CHIP, SHARED, LOCAL = ("#fbe3cf", "#c8681c"), ("#cfe2f5", "#2b6cb0"), ("#cdebd3", "#2f855a")
ROLES = {"I": "Inputs", "W": "Weights", "O": "Outputs"}
MEMORY_OPERANDS = {"I": "I1", "W": "I2", "O": "O"}
CAPTION = (
    "A memory's tile is the part of the tensor that the loops beside its box use. "
    "For a memory in the array, all its copies are shown together."
)


class Drawing:
    """An SVG file, built shape by shape."""

    def __init__(self, title, height):
        frame = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        self._parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="13" fill="{INK}">',
            f"<title>{escape(title)}</title>",
            f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        ]

    def box(self, x, y, width, height, colours):
        fill, stroke = colours
        self._add("rect", x=x, y=y, width=width, height=height, rx=2, fill=fill, stroke=stroke)

    def line(self, x1, y1, x2, y2, stroke=RULE, **style):
        self._add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **style)

    def text(self, x, y, content, **style):
        self._add("text", escape(content), x=x, y=y, **style)

    def svg(self):
        return "\n".join([*self._parts, "</svg>\n"])

    def _add(self, tag, content="", **attributes):
        values = {key: f"{value:g}" if isinstance(value, float) else value for key, value in attributes.items()}
        written = " ".join(f'{key.replace("_", "-")}="{value}"' for key, value in values.items())
        self._parts.append(f"<{tag} {written}>{content}</{tag}>")


def size(count):
    return f"{count / 1024:.0f} KiB" if count >= 1024 else f"{count:.0f} B"


def colours_of(memory):
    return OFF_CHIP if memory["mem_type"] == "dram" else SHARED if memory["copies"] == 1 else LOCAL


def storage_levels(result, operand):
    """The memory, the boundary and the tile of each of an operand's levels, outermost first."""
    (layer,) = result["layers"]
    memories = [each for each in result["hardware"]["memories"] if MEMORY_OPERANDS[operand] in each["operands"]]
    tiles = {tile["memory"]: tile for tile in layer["tiles"] if tile["operand"] == operand}
    boundaries = layer["mapping"]["cuts"][operand]
    return [(memory, cut, tiles[memory["name"]]) for memory, cut in zip(memories, boundaries, strict=True)][::-1]


def mapping_diagram():
    """The first mapping of mappings.md: its loop nest, the loops that each tile covers, and the tiles to scale."""
    page = (HERE.parent / "mappings.md").read_text(encoding="utf-8")
    workload, entries = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[:2])
    result = zigzag_plus.run(workload, "tpu_like", entries).to_dict()
    (layer,) = result["layers"]
    temporal = layer["mapping"]["temporal"]
    spatial = [(loop, factor) for loops in layer["mapping"]["spatial"].values() for loop, factor in loops.items()]
    nest = [f"for {loop} in range({count}):" for loop, count in reversed(temporal)]
    nest += [f"parallel for {loop} in range({factor}):" for loop, factor in spatial]
    nest.append("O[d,k] += W[c,k] * I[d,c]")

    top, tall, short, column, scale = 44, 56, 26, 184, 0.36
    rows = [top + tall * row for row in range(len(temporal))]
    rows += [rows[-1] + short * row for row in range(1, len(nest) - len(temporal) + 2)]
    bottom = rows[-1] + 6
    drawing = Drawing("A mapping: its loop nest, and the tile that each memory holds", bottom + 250)
    drawing.text(16, 28, "Loop nest", font_weight="bold", font_size=15)
    for depth, (code, y) in enumerate(zip(nest, rows, strict=False)):
        drawing.text(16 + 12 * depth, y + 19, code, font_family="monospace")

    for place, operand in enumerate(ROLES):
        left = 322 + (column + 6) * place
        indices = re.search(rf"{operand}\[(\w)\]\[(\w)\]", layer["workload"]["equation"]).groups()
        down, across = (index.upper() for index in indices)
        drawing.text(left, 28, f"{ROLES[operand]}, {operand}", font_weight="bold", font_size=15)
        for depth, (memory, boundary, tile) in enumerate(storage_levels(result, operand)):
            x, y = left + 7 * depth, rows[len(temporal) - boundary]
            drawing.line(16, y, 316, y, stroke_dasharray="4 3")
            drawing.box(x, y, column - 14 * depth, bottom - 5 * depth - y, colours_of(memory))
            copies = f" in each of {tile['copies']:,}" if tile["copies"] > 1 else ""
            tile_count = prod(count for _, count in temporal[boundary:])
            in_turn = f"{tile_count} tiles in turn" if tile_count > 1 else "the whole tensor"
            drawing.text(x + 7, y + 17, memory["name"], font_weight="bold")
            drawing.text(x + 7, y + 33, size(tile["stored_bits"] / 8) + copies)
            drawing.text(x + 7, y + 49, in_turn, fill=GREY)

            inside = [*temporal[:boundary], *spatial]
            height, width = (prod(count for loop, count in inside if loop == rank) for rank in (down, across))
            drawing.box(left, bottom + 48, width * scale, height * scale, colours_of(memory))
            label = f"{height} \N{MULTIPLICATION SIGN} {width}"
            if depth == 0:
                labels_left = left + width * scale + 8
                drawing.text(left, bottom + 38, f"{down} down, {across} across", fill=GREY)
            drawing.text(labels_left, bottom + 60 + 18 * depth, label, fill=colours_of(memory)[1], font_weight="bold")

    drawing.text(16, bottom + 38, "The same tiles, to scale", font_weight="bold", font_size=15)
    for row, words in enumerate(wrap(CAPTION, 38)):
        drawing.text(16, bottom + 62 + 18 * row, words, fill=GREY)
    return drawing.svg()


def memory_plan_diagram(shown=12, buffer_size="512 KiB"):
    """The first steps of ResNet-18 on tpu_like with a smaller buffer: each tensor's lifetime, and the buffer's fill."""
    chip = yaml.safe_load((HERE.parents[1] / "hardware/tpu_like.yaml").read_text(encoding="utf-8"))
    chip["memories"]["sram_2MB"]["size"] = buffer_size
    # Without fusion, every tensor has a placement to show.
    plan = zigzag_plus.run("resnet18", chip, fusion=False, prefetch=False).to_dict()["memory_plan"]
    tensors = [tensor for tensor in plan["tensors"] if tensor["first_step"] < shown]
    (fill,) = (each for each in plan["fill"] if each["memory"] == "sram_2MB")

    left, top, step, row, chart = 160, 128, 56, 24, 110
    base = top + row * len(tensors) + 36 + chart
    right = left + step * shown
    drawing = Drawing("A memory plan: when each tensor is alive, and where it stays", base + 20)
    for index, name in enumerate(plan["steps"][:shown]):
        x = left + step * index
        drawing.line(x, top, x, base, stroke="#e6e6e6")
        drawing.text(0, 0, name, transform=f"translate({x + step / 2 - 4:g} {top - 8}) rotate(-50)", font_size=12)
    drawing.text(left - 10, top - 10, "Tensor \\ step", text_anchor="end", font_weight="bold")
    for place, (words, colours) in enumerate((("in the buffer", SHARED), ("in DRAM", OFF_CHIP))):
        drawing.box(16, 18 + 22 * place, 24, 15, colours)
        drawing.text(48, 30 + 22 * place, words)

    for place, tensor in enumerate(tensors):
        y = top + row * place
        first, last = max(tensor["first_step"], 0), min(tensor["last_step"], shown - 1)
        colours = OFF_CHIP if tensor["memory"] == "dram" else SHARED
        drawing.text(left - 10, y + 17, tensor["name"], text_anchor="end")
        drawing.box(left + step * first + 2, y + 3, step * (last - first + 1) - 4, row - 5, colours)
        drawing.text(left + step * first + 5, y + 17, size(tensor["size_bytes"]), font_size=11)

    drawing.text(left - 10, base - chart / 2, "Buffer in use, KiB", text_anchor="end", font_weight="bold")
    for index, used in enumerate(fill["used_bytes"][:shown]):
        x, height = left + step * index, chart * used / fill["size_bytes"]
        drawing.box(x + 8, base - height, step - 16, height, SHARED)
        drawing.text(x + step / 2, base - height - 4, f"{used / 1024:.0f}", text_anchor="middle", font_size=11)
    drawing.line(left, base - chart, right, base - chart, stroke=SHARED[1], stroke_dasharray="5 3")
    drawing.text(right + 6, base - chart + 4, buffer_size, fill=SHARED[1])
    drawing.line(left, base, right, base, stroke=GREY)
    return drawing.svg()


DIAGRAMS = {"mapping.svg": mapping_diagram, "memory-plan.svg": memory_plan_diagram}

if __name__ == "__main__":
    for file_name, draw in DIAGRAMS.items():
        (HERE / file_name).write_text(draw(), encoding="utf-8")
