// One cursor runs through every chart, and the legends show the values under it.
const span = Number(document.getElementById("timeline").dataset.span);
const panels = document.querySelector(".panels");
const cursor = document.getElementById("cursor");
const now = document.getElementById("now");
const outputs = document.querySelectorAll(".readout");

function valueAt(points, t) {
  let best = { t: Infinity, v: "-" };
  for (const p of points || []) {
    if (Math.abs(p.t - t) < Math.abs(best.t - t)) best = p;
  }
  return Math.abs(best.t - t) <= Math.max(1, span / 500) ? best.v : "-";
}

panels.addEventListener("pointermove", event => {
  const box = panels.getBoundingClientRect();
  const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
  cursor.hidden = false;
  cursor.style.left = 100 * share + "%";
  now.textContent = "at " + Math.round(share * span) + " s";
  outputs.forEach((output, i) => { output.textContent = valueAt(readouts[i], share * span); });
});

panels.addEventListener("pointerleave", () => {
  cursor.hidden = true;
  for (const output of [now, ...outputs]) output.textContent = "";
});
