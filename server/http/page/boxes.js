// Boxes and their labels, as elements that lie over a picture.

import { colourOf, corners, drawDetails } from "./details.js";

const MOST_BOXES_DRAWN = 1000;

export function element(tag, style = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  made.append(...children);
  return made;
}

function boxOf(found, width, height) {
  const percent = (pixels, side) => `${(100 * pixels) / side}%`;
  // A rotated box is on the canvas, and this only holds its label, at its highest corner.
  const start = found.rotated_box ? corners(found.rotated_box).sort((a, b) => a[1] - b[1])[0] : found.box;
  const [x1, y1] = start.map((corner) => Math.max(corner, 0));
  const id = found.track_id ? ` #${found.track_id}` : "";
  const box = element("div", {
    "--colour": colourOf(found),
    left: percent(x1, width), width: percent(Math.min(found.box[2], width) - x1, width),
    top: percent(y1, height), height: percent(Math.min(found.box[3], height) - y1, height),
  }, element("span", {}, `${found.label}${id} ${found.score.toFixed(2)}`));
  box.className = y1 < 0.05 * height ? "box at-top" : "box";
  box.classList.toggle("rotated", Boolean(found.rotated_box));
  return box;
}

// Fills the element `boxes`, and the `canvas` under it, which gets `side` pixels on its longer side.
// `detections` are best first, and `details` are their model's.
export function drawDetections({ boxes, canvas, side }, { width, height, detections }, details) {
  const drawn = detections.slice(0, MOST_BOXES_DRAWN).reverse();
  drawDetails(canvas, { width, height }, drawn, details, side);
  boxes.replaceChildren(...drawn.map((found) => boxOf(found, width, height)));
}
