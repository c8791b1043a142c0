// What every saved page with charts needs: its packed data, its library, and printing in full.
function unpacked(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const libraryLoaded = unpacked(byId("library").text).text().then((text) => document.head.append(element("script", [], { text })));

function showCompasses(holder, modes) {
  const shaped = modes.filter((mode) => mode.shape.length);
  holder?.replaceChildren(...shaped.map(() => element("figure")));
  shaped.forEach((mode, k) => new Figure(holder.children[k]).showCompass(mode));
}

let unfolded = [];
function unfold() {
  unfolded.push(...document.querySelectorAll("details:not([open])"));
  unfolded.forEach((one) => (one.open = true));
}
addEventListener("beforeprint", unfold);
addEventListener("afterprint", () => unfolded.splice(0).forEach((one) => (one.open = false)));
