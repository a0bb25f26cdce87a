// Lists the texts of a page that overlap, are cut off, or stand for two things, by the box of each rendered line.
() => {
  // Boxes have a little air around their letters.
  const SLACK = 1.5;
  const faults = [], lines = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  const outside = (box, frame, sides) => sides.some((side) =>
    (side === "left" || side === "top" ? frame[side] - box[side] : box[side] - frame[side]) > SLACK);
  const [ACROSS, AROUND] = [["left", "right"], ["left", "right", "top", "bottom"]];

  for (let node; (node = walker.nextNode());) {
    const parent = node.parentElement, words = node.data.trim();
    if (!words || !parent.checkVisibility({ visibilityProperty: true }) || parent.closest(".hoverlayer")) continue;
    range.selectNodeContents(node);
    const place = `"${words}" in #${parent.closest(".plot, section[id]")?.id ?? ""}`;
    const scroller = parent.closest(".scroll")?.getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (!box.width || !box.height) continue;
      // A table may scroll, but the details of its rows must be read without that.
      const frames = scroller
        ? [[parent.closest("td, th").getBoundingClientRect(), AROUND], ...(parent.closest(".details") ? [[scroller, ACROSS]] : [])]
        : [[{ left: 0, right: document.documentElement.clientWidth }, ACROSS]];
      const holder = parent.closest("svg, pre, .panel");
      if (holder && !(scroller && holder.matches(".panel"))) frames.push([holder.getBoundingClientRect(), AROUND]);
      const legend = parent.closest(".legend")?.querySelector(".bg");
      if (legend) frames.push([legend.getBoundingClientRect(), AROUND]);
      if (frames.some(([frame, sides]) => outside(box, frame, sides))) faults.push(`${place} is cut off`);
      // What a table has scrolled out of sight can only meet the table's own text.
      const hidden = scroller && outside(box, scroller, AROUND);
      lines.push({ box, node, place, table: parent.closest(".scroll"), hidden });
    }
  }

  lines.sort((a, b) => a.box.top - b.box.top);
  lines.forEach((a, at) => {
    for (let next = at + 1; next < lines.length && lines[next].box.top < a.box.bottom - SLACK; next++) {
      const b = lines[next];
      const shared = Math.min(a.box.right, b.box.right) - Math.max(a.box.left, b.box.left);
      const canMeet = a.node !== b.node && (a.table === b.table || !(a.hidden || b.hidden));
      if (canMeet && shared > SLACK) faults.push(`${a.place} overlaps ${b.place}`);
    }
  });

  for (const group of document.querySelectorAll(".xaxislayer-above, .yaxislayer-above, .legend, select")) {
    const names = [...group.querySelectorAll("text, option")].map((each) => each.textContent).filter(Boolean);
    if (new Set(names).size < names.length) faults.push(`labels repeat: ${names}`);
  }
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push("the page scrolls sideways");
  return faults;
}
