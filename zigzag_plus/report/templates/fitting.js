// Fits the text of a figure to the width that it has on this screen. Plotly neither wraps text nor keeps it apart.
const FONT = "Helvetica, Arial, sans-serif";
const LINE_PIXELS = 16, LEGEND_ROW_PIXELS = 19, LEGEND_SYMBOL_PIXELS = 46, WIDEST_HOVER = 620;
// What a y axis and the margins take at most.
const BESIDE_THE_PLOT = 95;
const ruler = document.createElement("canvas").getContext("2d");
const letterWidths = new Map();

// The letters, entities and tags of a line of plotly's text, each with its width.
function pieces(line) {
  let weight = "normal";
  return (line.match(/<[^>]*>|&\w+;|.\p{M}*/gsu) ?? []).map((piece) => {
    if (piece[0] === "<") {
      weight = piece === "<b>" ? "bold" : "normal";
      return [piece, 0];
    }
    if (!letterWidths.has(weight + piece)) {
      ruler.font = `${weight} 12px ${FONT}`;
      letterWidths.set(weight + piece, ruler.measureText(piece[0] === "&" ? "&" : piece).width);
    }
    return [piece, letterWidths.get(weight + piece)];
  });
}

const linesOf = (text) => text.split("<br>");
const widthOf = (text) =>
  Math.max(...linesOf(text).map((line) => pieces(line).reduce((sum, [, width]) => sum + width, 0)));

// Breaks each line after a space or a separator, and within a word only where there is none.
function wrapped(text, room, breaks = /^[ /_;…-]$/) {
  return linesOf(text).map((line) => {
    if (line.length * LINE_PIXELS < room) return line;
    let [done, word, used, wordWidth] = ["", "", 0, 0];
    for (const [piece, width] of pieces(line)) {
      if (width && piece !== " " && used + wordWidth + width > room) {
        if (used) [done, used] = [`${done}<br>`, 0];
        if (wordWidth && wordWidth + width > room) [done, word, wordWidth] = [`${done}${word}<br>`, "", 0];
      }
      [word, wordWidth] = [word + piece, wordWidth + width];
      if (breaks.test(piece)) [done, word, used, wordWidth] = [done + word, "", used + wordWidth, 0];
    }
    return done + word;
  }).join("<br>");
}

// Names along the x axis lie flat if each fits its place in two lines, and else stand upright. Returns their height.
function fitNames(axis, room) {
  const place = room / (axis.range[1] - axis.range[0]) - 4;
  const flat = axis.ticktext.map((name) => wrapped(name, place, /^[ /]$/));
  const fits = (name) => linesOf(name).length <= 2 && !/[^ /]<br>/.test(name) && widthOf(name.replace(" <", "<")) <= place;
  if (flat.every(fits)) {
    axis.ticktext = flat;
    return 0;
  }
  axis.tickangle = -90;
  return Math.max(...axis.ticktext.map(widthOf)) - LINE_PIXELS;
}

function legendRows(data, layout, width) {
  const entries = data.filter((trace) => trace.showlegend !== false && trace.name)
    .map((trace) => widthOf(trace.name) + LEGEND_SYMBOL_PIXELS);
  const title = layout.legend?.title?.text ? 1 : 0;
  if (!layout.showlegend || entries.reduce((sum, entry) => sum + entry, 0) < width) return title + 1;
  return title + Math.ceil(entries.length / Math.max(1, Math.floor(width / Math.max(...entries))));
}

// Wraps the texts of a figure in place, and makes it as much higher as they then need.
function fit({ data, layout }, width) {
  const { xaxis, yaxis, margin, annotations = [] } = layout;
  const room = width - (margin ? margin.l + margin.r : BESIDE_THE_PLOT);
  let moreLines = 0;
  const wrap = (text, room) => {
    const result = wrapped(text, room);
    moreLines = Math.max(moreLines, linesOf(result).length - linesOf(text).length);
    return result;
  };
  for (const note of annotations) if (!note.textangle) note.text = wrap(note.text, room * (note.room ?? 1));
  if (yaxis?.ticktext) yaxis.ticktext = yaxis.ticktext.map((name) => wrap(name, 0.36 * width));
  layout.height += moreLines * (layout.meta?.pixels_per_line ?? 0);
  if (xaxis?.title) {
    xaxis.title.text = wrapped(xaxis.title.text, room);
    layout.height += LINE_PIXELS * (linesOf(xaxis.title.text).length - 1);
  }
  if (xaxis?.ticktext) layout.height += fitNames(xaxis, room);
  layout.height = Math.ceil(layout.height + LEGEND_ROW_PIXELS * (legendRows(data, layout, width) - 1));
  for (const trace of data) {
    trace.hovertext &&= trace.hovertext.map((text) => wrapped(text, Math.min(width - 60, WIDEST_HOVER) * 12 / 13));
  }
}

// Of the labels that a figure can do without, hides each that would touch another or the edge. A zoom brings them back.
function thinOut(plot) {
  for (const text of plot.querySelectorAll(".crowded-out")) text.classList.remove("crowded-out");
  const isOptional = (text) => text.closest(".xtick, .textpoint") || (text.closest(".ytick") && plot.layout.yaxis.type === "log")
    || plot.layout.annotations?.[text.closest(".annotation")?.dataset.index]?.optional;
  const labels = [...plot.querySelectorAll("text")].filter((text) => text.textContent && !text.closest(".hoverlayer"))
    .map((text) => ({ text, box: text.getBoundingClientRect(), optional: isOptional(text) }));
  const frame = plot.getBoundingClientRect();
  const taken = labels.filter(({ optional }) => !optional).map(({ box }) => box);
  // The powers of ten on a logarithmic axis have the larger letters, and go first.
  const size = ({ text }) => parseFloat(text.style.fontSize);
  for (const { text, box } of labels.filter(({ optional }) => optional).sort((a, b) => size(b) - size(a))) {
    const apart = box.width > box.height ? 3 : 0;
    const touches = (other) =>
      box.left - apart < other.right && other.left < box.right + apart && box.top < other.bottom && other.top < box.bottom;
    const inside = box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
    if (inside && !taken.some(touches)) taken.push(box);
    else text.classList.add("crowded-out");
  }
}
