"use strict";
const plots = JSON.parse(document.getElementById("plots").textContent);
const axisStyle = {
  automargin: true, gridcolor: "#e9ecef", linecolor: "#9aa5b1", showline: true, zeroline: false,
  ticks: "outside", ticklen: 4, tickcolor: "#9aa5b1", title: { standoff: 8, font: { size: 12 } },
};
const template = {
  layout: {
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: "#1f2933" },
    margin: { l: 50, r: 14, t: 34, b: 44 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemsizing: "constant" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: "#9aa5b1", font: { color: "#1f2933" }, align: "left" },
    xaxis: axisStyle,
    yaxis: axisStyle,
  },
};
// Without plotly's own buttons, of which some lead to its servers. A double click undoes a zoom.
const config = { responsive: true, displayModeBar: false, typesetMath: false, doubleClick: "reset" };

// As Python's `format_energy` and `text.share` write them.
function energyAndShare(pj, whole) {
  const units = ["pJ", "nJ", "µJ", "mJ", "J"];
  let [value, power] = [pj, 0];
  for (; value >= 999.5 && power < units.length - 1; power++) value /= 1000;
  const share = whole ? Number((pj / whole).toFixed(12)) : 0;
  const percent = share > 0 && share < 0.01 ? "&lt;1" : share > 0.99 && share < 1 ? "&gt;99" : (100 * share).toFixed(0);
  return `${value >= 100 ? value.toFixed(0) : Number(value.toPrecision(3))} ${units[power]} (${percent}%)`;
}

// Each bar's label becomes the sum of the series that are shown, and moves to its end. Shares stay those of the whole.
function sumAgain(plot, { annotations, meta }) {
  const shown = plot.data.filter((trace) => trace.visible !== "legendonly");
  const summed = annotations.map((annotation, row) => {
    if (shown.length === plot.data.length || !annotation.x) return { ...annotation };
    const x = shown.reduce((sum, trace) => sum + trace.x[row], 0);
    return { ...annotation, x, text: energyAndShare(x * meta.unit_pj, meta.whole_pj), visible: x > 0 };
  });
  return Plotly.relayout(plot, { annotations: summed });
}

async function draw(figure, view) {
  const original = plots.figures[figure.dataset.figure][view];
  const { data, layout } = structuredClone(original);
  for (const trace of data) {
    if (trace.hoverinfo === "text") trace.hovertext ??= trace.customdata.map((key) => plots.hovers[key]);
    if (trace.meta === "after key") {
      trace.hovertext = trace.customdata.map((key, at) => `${plots.hovers[key]}<br>${trace.name}: ${trace.hovertext[at]}`);
    }
  }
  const plot = figure.querySelector(".plot");
  plot.style.minHeight = `${layout.height}px`;
  await Plotly.newPlot(plot, data, { ...layout, height: undefined, template }, config);
  plot.on("plotly_click", ({ points }) => showRow(points[0].customdata));
  if (layout.meta?.unit_pj) plot.on("plotly_restyle", () => sumAgain(plot, original.layout));
}

const figures = [...document.querySelectorAll("figure")];
for (const figure of figures) {
  const plot = figure.querySelector(".plot");
  figure.querySelector("select")?.addEventListener("change", ({ target }) => draw(figure, target.selectedIndex));
  figure.querySelector(".save").addEventListener("click", () =>
    Plotly.downloadImage(plot, { format: "svg", filename: plot.id, width: plot.clientWidth, height: plot.clientHeight }));
}

const scope = document.getElementById("scope");
async function drawAll() {
  const view = scope?.selectedIndex ?? 0;
  delete document.body.dataset.drawn;
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = Number(part.dataset.view) !== view;
  for (const figure of figures) await draw(figure, figure.querySelector("select")?.selectedIndex ?? view);
  document.body.dataset.drawn = "";
}
scope?.addEventListener("change", drawAll);
drawAll();
