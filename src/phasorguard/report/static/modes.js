// The page of a recording's or a case's modes.
const [{ shapes, tracks }] = await Promise.all([unpacked(byId("modes-data").text).json(), libraryLoaded]);
showCompasses(document.querySelector(".compasses"), shapes);
byId("damping").hidden = !Object.keys(tracks).length;
if (!byId("damping").hidden) await new Figure(byId("damping").lastElementChild).showDamping(tracks);
document.body.dataset.ready = performance.now();
