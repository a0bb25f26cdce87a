// Decides which rows of a table match what the reader typed.
const plainly = (text) =>
  text.toLowerCase().replace(/[µμ]/g, "u").replace(/(?<=\d),(?=\d{3}(?!\d))/g, "").replace(/[^\S\n]+/g, " ");
const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// What `matcher` searches in: a line for each cell.
const searchable = (cells) => plainly(cells.join("\n"));

// A number matches only a whole number, so that `2` is not found in `32`, nor in the figure `0.2`.
function termPattern(term) {
  const before = /^\d/.test(term) ? String.raw`(?<!\d|(?:^|\s)\d+\.)` : "";
  const after = /^[\d.]+$/.test(term) ? String.raw`(?!\d|\.\d+(?:\s|$))` : /\d$/.test(term) ? String.raw`(?!\d)` : "";
  return new RegExp(before + literally(term).replace(/(?<=\d)(?=[a-z])/g, " ?") + after);
}

// A row must have every term. Words that some cell has side by side, whatever its numbers, are one term: `2 MiB`.
function matcher(query, texts) {
  const terms = [];
  for (const word of plainly(query).split(" ").filter(Boolean)) {
    const phrase = `${terms.at(-1)} ${word}`;
    const shape = new RegExp(literally(phrase).replace(/\d+(\\\.\d+)?/g, String.raw`\d[\d.]*`));
    if (terms.length && /\d/.test(phrase) && texts.some((text) => shape.test(text))) terms[terms.length - 1] = phrase;
    else terms.push(word);
  }
  const patterns = terms.map(termPattern);
  return (text) => patterns.every((pattern) => pattern.test(text));
}
