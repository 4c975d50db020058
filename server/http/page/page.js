// Labels, names and errors come from files and the network, so they only ever become textContent.

import { drawDetections, element } from "./boxes.js";
import { CALLS, detectPath } from "./calls.js";
import { CameraWall } from "./cameras.js";
import { colour } from "./details.js";

// A photo is asked about at this threshold or less, so that the slider seldom needs the server.
const LOW_THRESHOLD = 0.05;
const SECONDS_OF_HISTORY = 40;
const STAGES = { queue: "Queue", decode: "Decode", preprocess: "Preprocess", inference: "Inference", postprocess: "Postprocess" };

const byId = (id) => document.getElementById(id);
const state = {
  key: "",
  server: { tls: location.protocol === "https:" ? "on" : "off", grpc_port: 8001 },
  models: [],
  history: Array(SECONDS_OF_HISTORY).fill(0),
  language: "curl",
  photo: null, // {file, bitmap}; the bitmap is null if this browser cannot read the file.
  camera: null, // A MediaStream.
  request: null, // The AbortController of the request that is under way.
  answer: null,
  askedAt: 1,
};

const model = () => state.models.find((one) => one.name === byId("model").value);
const threshold = () => Number(byId("threshold").value);
const tile = () => (byId("tile").value && byId("tile").validity.valid ? Number(byId("tile").value) : null);
const milliseconds = (time) => `${time.toFixed(time < 100 ? 1 : 0)} ms`;
const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));

const row = (tint, name, value) =>
  element("li", tint ? { "--colour": tint } : {}, element("span", {}, name), element("span", {}, value));

function say(message) {
  byId("message").hidden = !message;
  byId("message").textContent = message;
}

const send = (path, options) =>
  fetch(path, { ...options, headers: state.key ? { Authorization: `Bearer ${state.key}` } : {} });
const cameras = new CameraWall({ section: byId("cameras"), grid: byId("wall"), button: byId("pause") }, send);

async function ask(path, options) {
  const response = await send(path, options);
  const body = await response.json().catch(() => ({ error: `the answer was ${response.status}` }));
  if (response.ok) return body;
  throw Object.assign(new Error(body.error), { status: response.status });
}

function showBoxes() {
  const { width, height, detections = [] } = state.answer ?? {};
  const kept = detections.filter((found) => found.score > threshold());
  drawDetections({ boxes: byId("boxes"), canvas: byId("details") }, { width, height, detections: kept }, model()?.details);

  const classes = new Map();
  for (const found of kept) {
    classes.set(found.label_id, { ...found, count: (classes.get(found.label_id)?.count ?? 0) + 1 });
  }
  const rows = [...classes.values()].map((one) => row(colour(one.label_id), one.label, String(one.count)));
  const nothing = state.answer ? "Nothing above this threshold" : "No photo yet";
  byId("found").replaceChildren(...(rows.length ? rows : [row(null, nothing, "")]));
  byId("count").textContent = state.answer ? kept.length : "";
}

function showTimings() {
  const times = state.answer?.timings;
  const stages = Object.entries(STAGES).map(([key, name], index) =>
    ({ name, tint: `hsl(${index === 3 ? 20 : 195 + index * 22} 65% 56%)`, time: times?.[`${key}_ms`] }));
  byId("total").textContent = times ? milliseconds(times.total_ms) : "";
  byId("timings").replaceChildren(...stages.map(({ name, tint, time }) => row(tint, name, times ? milliseconds(time) : "–")));
  byId("stages").replaceChildren(...stages.map(({ tint, time }) => element("div", { "--colour": tint, "flex-grow": time ?? 0 })));
}

function showCall() {
  byId("threshold-value").textContent = threshold().toFixed(2);
  const code = CALLS[state.language]({
    model: model()?.name ?? "NAME", threshold: threshold(), tile: tile(), file: state.photo?.file.name || "photo.jpg",
    tls: state.server.tls, hasKey: Boolean(state.key), address: `${location.hostname}:${state.server.grpc_port}`,
  });
  if (byId("code").textContent !== code) byId("code").textContent = code; // A selection survives.
  for (const button of byId("languages").children) {
    button.setAttribute("aria-pressed", button.textContent === state.language);
  }
}

function showAnswer(answer) {
  state.answer = answer;
  showBoxes();
  showTimings();
}

function draw(image, width, height) {
  Object.assign(byId("canvas"), { width, height });
  if (image) byId("canvas").getContext("2d").drawImage(image, 0, 0, width, height);
  byId("picture").style.setProperty("--ratio", width / height);
  byId("picture").hidden = false;
  byId("invitation").hidden = true;
}

// Null if it failed, or if a later request has taken its place.
async function detect(body) {
  state.request?.abort();
  const request = (state.request = new AbortController());
  try {
    if (!model()) throw new Error("there is no detector to ask");
    // Merging tiles joins weak boxes to strong ones, so there the threshold has to be the real one.
    state.askedAt = Math.max(Math.min(threshold(), tile() ? 1 : LOW_THRESHOLD), model().least_threshold);
    const answer = await ask(detectPath(model().name, state.askedAt, tile()), { method: "POST", body, signal: request.signal });
    if (request.signal.aborted) return null;
    say("");
    return answer;
  } catch (error) {
    if (!request.signal.aborted) say(error.status || !model() ? error.message : "The server did not answer.");
    return null;
  } finally {
    if (state.request === request) byId("picture").classList.remove("waiting");
  }
}

async function detectPhoto() {
  if (!state.photo) return;
  const { file, bitmap } = state.photo;
  showAnswer(null);
  byId("picture").classList.add("waiting");
  const answer = await detect(file);
  if (!answer) return;
  if (bitmap?.width !== answer.width || bitmap?.height !== answer.height) {
    draw(null, answer.width, answer.height);
    say(bitmap ? "This model ignores the photo's rotation, so only its boxes are shown."
      : "This browser cannot show the file, so only its boxes are shown.");
  } else {
    draw(bitmap, bitmap.width, bitmap.height);
  }
  showAnswer(answer);
}

async function openPhoto(file) {
  if (!file) return;
  stopCamera();
  state.photo?.bitmap?.close();
  const photo = (state.photo = { file, bitmap: null });
  photo.bitmap = await createImageBitmap(file).catch(() => null);
  if (state.photo !== photo) return;
  draw(photo.bitmap, photo.bitmap?.width ?? 4, photo.bitmap?.height ?? 3);
  byId("source").textContent = file.name;
  showCall();
  await detectPhoto();
}

function showCamera(stream) {
  state.camera = stream;
  byId("camera").textContent = stream ? "Turn off the webcam" : "Turn on the webcam";
  byId("camera").setAttribute("aria-pressed", Boolean(stream));
}

function stopCamera() {
  for (const track of state.camera?.getTracks() ?? []) track.stop();
  showCamera(null);
}

// One frame at a time, so that it never falls behind. Each is shown with its own boxes.
async function runCamera() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or with TLS");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  stopCamera();
  showCamera(stream);
  state.photo = null;
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  const frame = document.createElement("canvas");
  while (state.camera === stream && stream.active) {
    const start = performance.now();
    Object.assign(frame, { width: video.videoWidth, height: video.videoHeight });
    frame.getContext("2d").drawImage(video, 0, 0);
    const jpeg = await new Promise((resolve) => frame.toBlob(resolve, "image/jpeg", 0.9));
    const answer = state.camera === stream && (await detect(jpeg));
    if (state.camera !== stream) return;
    draw(frame, frame.width, frame.height);
    showAnswer(answer);
    await pause(answer ? 33 - (performance.now() - start) : 1000);
    byId("source").textContent = `Webcam, ${(1000 / (performance.now() - start)).toFixed(1)} frames a second`;
  }
  if (state.camera === stream) stopCamera();
}

function chooseModel(keepThreshold = false) {
  const chosen = model();
  byId("about").textContent = chosen
    ? `${chosen.architecture}, version ${chosen.version}, ${chosen.labels.length} labels, ${chosen.precision} on ${chosen.device}`
    : "No detector is loaded.";
  if (chosen) byId("threshold").min = Math.ceil(chosen.least_threshold * 100 - 1e-4) / 100;
  if (chosen && !keepThreshold) byId("threshold").value = Math.max(chosen.threshold, 0.5);
  showCall();
  detectPhoto();
}

function showModels(all) {
  const models = all.filter((one) => one.architecture !== "onnx:tensors");
  if (JSON.stringify(models) === JSON.stringify(state.models) && byId("about").textContent) return;
  const before = model();
  state.models = models;
  byId("model").replaceChildren(...models.map(({ name }) => new Option(name, name, false, name === before?.name)));
  if (JSON.stringify(model()) !== JSON.stringify(before) || !before) chooseModel(before?.name === model()?.name);
}

function showServer(server) {
  state.server = server;
  state.history = [...state.history.slice(1), server.queued + server.running];
  const tallest = Math.max(4, ...state.history);
  byId("history").replaceChildren(...state.history.map((count) =>
    Object.assign(element("div", { height: `${(100 * count) / tallest}%` }), { className: count ? "busy" : "" })));
  byId("version").textContent = server.version;
  byId("queue").textContent = `${server.queued} waiting, ${server.running} running`;
  byId("cores").textContent = `${server.busy_cores} of ${server.cores} cores busy; room for ${server.max_queue} to wait`;
  showCall();
}

async function refresh() {
  let label = "Ready";
  try {
    showServer(await ask("v1/status"));
    byId("sign-in").hidden = true;
    showModels((await ask("v1/models")).models);
    cameras.update((await ask("v1/cameras")).cameras, state.models);
  } catch (error) {
    label = error.status === 401 ? "Needs a key" : error.status === 503 ? "Not ready" : "No answer";
    if (error.status === 401) {
      byId("sign-in").hidden = false;
      byId("key-note").textContent = state.key ? "The server does not know that key." : "It is kept until you leave this page.";
    }
  }
  byId("state").textContent = label;
  byId("state").classList.toggle("ready", label === "Ready");
}

async function copy() {
  getSelection().selectAllChildren(byId("code"));
  // The clipboard's own interface exists only on localhost and with TLS.
  const copied = await (navigator.clipboard?.writeText(byId("code").textContent).then(() => true, () => false)
    ?? document.execCommand("copy"));
  byId("copy").textContent = copied ? "Copied" : "Press Ctrl-C";
  await pause(1500);
  byId("copy").textContent = "Copy";
}

function listen() {
  byId("choose").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    openPhoto(target.files[0]);
    target.value = "";
  };
  byId("camera").onclick = () =>
    state.camera ? stopCamera() : runCamera().catch((error) => {
      stopCamera();
      say(`The webcam did not start: ${error.message}`);
    });
  byId("model").onchange = () => chooseModel();
  byId("threshold").oninput = () => {
    showBoxes();
    showCall();
  };
  byId("threshold").onchange = () => (tile() || threshold() < state.askedAt) && detectPhoto();
  byId("tile").onchange = () => {
    if (!byId("tile").reportValidity()) return;
    showCall();
    detectPhoto();
  };
  byId("copy").onclick = copy;
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    state.key = byId("key").value.replace(/[^!-~]/g, "");
    refresh();
  };
  for (const language of Object.keys(CALLS)) {
    byId("languages").append(Object.assign(element("button", {}, language), {
      onclick: () => {
        state.language = language;
        showCall();
      },
    }));
  }
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name === "drop") openPhoto(event.dataTransfer.files[0]);
    });
  }
  addEventListener("paste", (event) => openPhoto(event.clipboardData.files[0]));
}

listen();
showAnswer(null);
showCall();
for (;;) {
  if (!document.hidden) await refresh();
  await pause(1000);
}
