// Plotly makes an element of each bar, and takes many seconds over thousands. This draws them as one outline a colour.
function asOutlines({ x, y, base, width, marker, hovertext, customdata, hover_at: height }) {
  const outlines = new Map();
  x.forEach((left, at) => {
    const fillcolor = marker.color[at], right = left + width[at], [bottom, top] = [base[at], base[at] + y[at]];
    if (!outlines.has(fillcolor)) {
      outlines.set(fillcolor, { x: [], y: [], mode: "none", fill: "toself", fillcolor, hoverinfo: "skip", line: { simplify: false } });
    }
    const outline = outlines.get(fillcolor);
    // The way from bar to bar runs at one height, there and back, and so encloses nothing.
    outline.x.push(left, left, left, right, right, left, left);
    outline.y.push(height, bottom, top, top, bottom, bottom, height);
  });
  // The pointer gets the nearest of these points. With one near each end, that is the bar which it is over.
  const places = [0.01, 0.5, 0.99];
  const repeated = (values) => values.flatMap((value) => places.map(() => value));
  const points = {
    x: x.flatMap((left, at) => places.map((place) => left + place * width[at])), y: repeated(x.map(() => height)),
    mode: "none", hoverinfo: "text", hovertext: repeated(hovertext), customdata: repeated(customdata),
  };
  return [...outlines.values(), points];
}
