// Draws masks, keypoints and rotated boxes, on a canvas that lies over the photo.

const LONGEST_SIDE = 1600;
const MASK_OPACITY = 0.45;

export const colour = (index) => `hsl(${(index * 137.5 + 25) % 360} 85% 62%)`;
export const colourOf = (found) => colour(found.track_id ?? found.label_id);

// COCO's compressed counts: five bits a letter, and from the fourth run on, as a difference.
function runLengths(counts) {
  const runs = [];
  let value = 0;
  let weight = 1;
  for (const letter of counts) {
    const bits = letter.charCodeAt(0) - 48;
    value += (bits & 31) * weight;
    weight *= 32;
    if (bits & 32) continue;
    runs.push(value - (bits & 16 ? weight : 0) + (runs.length > 2 ? runs.at(-2) : 0));
    [value, weight] = [0, 1];
  }
  return runs;
}

// In whole pixels of the canvas, so that no seam shows between columns.
function fillMask(pen, { size: [height], counts }, scale) {
  const place = (pixel) => Math.round(pixel * scale);
  let at = 0;
  runLengths(counts).forEach((length, index) => {
    const end = at + length;
    for (let x = Math.floor(at / height); index % 2 && x * height < end; ++x) {
      const top = place(Math.max(at - x * height, 0));
      const bottom = place(Math.min(end - x * height, height));
      if (place(x + 1) > place(x)) pen.fillRect(place(x), top, place(x + 1) - place(x), bottom - top);
    }
    at = end;
  });
}

export function corners([x, y, width, height, radians]) {
  const [cos, sin] = [Math.cos(radians), Math.sin(radians)];
  return [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(([along, across]) =>
    [x + along * width * cos - across * height * sin, y + along * width * sin + across * height * cos]);
}

function outline(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.closePath();
  pen.stroke();
}

function drawKeypoints(pen, keypoints, { skeleton, keypoint_threshold: least }) {
  const shown = (point) => point?.[2] >= least;
  for (const ends of skeleton.map((limb) => limb.map((index) => keypoints[index]))) {
    if (ends.every(shown)) outline(pen, ends);
  }
  keypoints.forEach((point, index) => {
    if (!shown(point)) return;
    pen.fillStyle = colour(index + 1);
    pen.beginPath();
    pen.arc(point[0], point[1], 1.6 * pen.lineWidth, 0, 2 * Math.PI);
    pen.fill();
  });
}

// `detections` are worst first, and `details` are their model's.
export function drawDetails(canvas, { width = 1, height = 1 }, detections, details, side = LONGEST_SIDE) {
  const any = detections.some((found) => found.mask || found.keypoints || found.rotated_box);
  canvas.hidden = !any || !details;
  if (canvas.hidden) return;
  const scale = side / Math.max(width, height);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = canvas.getContext("2d");

  // They fade together, so that a heap of masks hides no more of the photo than one does.
  for (const found of detections.filter(({ mask }) => mask)) {
    pen.fillStyle = colourOf(found);
    fillMask(pen, found.mask, scale);
  }
  Object.assign(pen, { globalCompositeOperation: "destination-in", fillStyle: `rgb(0 0 0 / ${MASK_OPACITY})` });
  pen.fillRect(0, 0, canvas.width, canvas.height);

  pen.scale(scale, scale);
  Object.assign(pen, { globalCompositeOperation: "source-over", lineJoin: "round", lineWidth: (6 * side) / LONGEST_SIDE / scale });
  for (const found of detections) {
    pen.strokeStyle = colourOf(found);
    if (found.rotated_box) outline(pen, corners(found.rotated_box));
    if (found.keypoints) drawKeypoints(pen, found.keypoints, details);
  }
}
