// Puts each part of the page that `packing.py` compressed back in its place.
async function unpack() {
  for (const part of document.querySelectorAll("script[type='application/zlib']")) {
    const bytes = Uint8Array.from(atob(part.textContent), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    part.outerHTML = await new Response(stream).text();
  }
}
