// Lists the texts and marks of a page that stand out too little from their ground, by WCAG 2's contrast ratio.
() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const known = new Map();
  // The relative luminance of colours that are painted over each other.
  function luminance(colors) {
    if (!known.has(String(colors))) {
      for (const color of ["white", ...colors]) {
        pen.fillStyle = color;
        pen.fillRect(0, 0, 1, 1);
      }
      const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
        .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
      known.set(String(colors), 0.2126 * r + 0.7152 * g + 0.0722 * b);
    }
    return known.get(String(colors));
  }
  const grounds = (element) => (element ? [...grounds(element.parentElement), getComputedStyle(element).backgroundColor] : []);
  function contrast(color, ground) {
    const [a, b] = [luminance(ground), luminance([...ground, color])];
    return (Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05);
  }

  const faults = new Set();
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const parent = node.parentElement;
    if (!node.data.trim() || !parent.checkVisibility()) continue;
    const color = getComputedStyle(parent)[parent.closest("svg") ? "fill" : "color"];
    const bubble = parent.closest(".hovertext")?.querySelector("path");
    if (contrast(color, bubble ? [getComputedStyle(bubble).fill] : grounds(parent)) < 4.5) faults.add(`text in ${color}`);
  }
  for (const mark of document.querySelectorAll(".plot :is(path.point, .point path, .js-line)")) {
    const style = getComputedStyle(mark);
    // A tint is the lesser of two strengths of a colour, and faint on purpose.
    const isTint = style.fillOpacity < 1 && !mark.matches(".js-line");
    if (style.opacity === "0" || isTint || !parseFloat(style.strokeWidth) && style.fill === "none") continue;
    const paints = [style.fill, parseFloat(style.strokeWidth) ? style.stroke : "none"].filter((paint) => paint !== "none");
    if (paints.every((paint) => contrast(paint, grounds(mark.closest(".plot"))) < 3)) faults.add(`mark in ${paints}`);
  }
  return { faults: [...faults], ground: luminance(grounds(document.querySelector(".panel"))) };
}
