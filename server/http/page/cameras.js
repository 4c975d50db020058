// The server's cameras, live. One stream of events carries them all, since a browser opens only six
// connections to a host.

import { drawDetections, element } from "./boxes.js";

const EVENTS = "v1/cameras/events?track=true&pictures=true";
// The server says something at least every 15 seconds.
const LONGEST_SILENCE = 45000;
const RATE_WINDOW = 3000;

const part = (tag, className, ...children) => Object.assign(element(tag, {}, ...children), { className });
const columnsFor = (count) => (count === 3 ? 3 : Math.min(Math.max(Math.ceil(Math.sqrt(count)), 2), 4));

function jpegOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; ++at) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes], { type: "image/jpeg" });
}

// Each line of a response. EventSource would do this, but it cannot send a key.
async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let start = "";
  for (;;) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = value.split("\n");
    lines[0] = start + lines[0];
    start = lines.pop();
    yield* lines;
  }
}

class CameraView {
  details = null; // Its model's.
  paused = false;
  #problems = { server: "", camera: "", frame: "" };
  #waiting = null; // The newest result that is not yet drawn, as a browser can be slow too.
  #drawing = false;
  #drawnAt = [];

  constructor(name) {
    this.picture = part("canvas", "frame");
    this.layers = { canvas: part("canvas", "layer"), boxes: part("div", "layer") };
    this.state = part("span", "state");
    const screen = part("button", "screen", this.picture, this.layers.canvas, this.layers.boxes);
    screen.setAttribute("aria-label", `Enlarge ${name}`);
    screen.setAttribute("aria-pressed", false);
    screen.onclick = () => screen.setAttribute("aria-pressed", this.root.classList.toggle("large"));
    Object.assign(this.picture, { width: 16, height: 9 });
    this.root = part("figure", "camera", screen, part("figcaption", "", element("strong", {}, name), this.state));
  }

  report(problems) {
    const { server, camera, frame } = Object.assign(this.#problems, problems);
    const problem = server || camera || frame;
    const now = performance.now();
    const times = (this.#drawnAt = this.#drawnAt.filter((time) => now - time < RATE_WINDOW));
    const rate = times.length > 1 ? `${((1000 * (times.length - 1)) / (times.at(-1) - times[0])).toFixed(1)} frames a second` : "Live";
    this.state.textContent = problem || (this.paused ? "Paused" : times.length ? rate : "Waiting for a frame");
    this.root.classList.toggle("down", Boolean(problem));
  }

  async show(result) {
    this.#waiting = result;
    if (this.#drawing) return;
    this.#drawing = true;
    while (this.#waiting) {
      const next = this.#waiting;
      this.#waiting = null;
      if (next.error) this.report({ frame: next.error });
      else await this.#draw(next).catch(() => this.report({ frame: "This browser cannot show the frame." }));
    }
    this.#drawing = false;
  }

  // The picture and its boxes change in one step, once the picture is decoded.
  async #draw(result) {
    if (!result.picture) return;
    const bitmap = await createImageBitmap(jpegOf(result.picture));
    const { width, height } = bitmap;
    if (this.picture.width !== width || this.picture.height !== height) Object.assign(this.picture, { width, height });
    this.picture.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    drawDetections({ ...this.layers, side: Math.max(width, height) }, result, this.details);
    this.root.style.setProperty("--ratio", width / height);
    this.root.dataset.frame = result.frame;
    this.#drawnAt.push(performance.now());
    this.report({ camera: "", frame: "" });
  }
}

export class CameraWall {
  #views = new Map();
  #stream = null; // The AbortController of the stream that is open.
  #heardAt = 0;
  #paused = false;

  // `request` is fetch(), with the key.
  constructor({ section, grid, button }, request) {
    Object.assign(this, { section, grid, request });
    document.addEventListener("visibilitychange", () => this.#startOrStop());
    button.onclick = () => {
      this.#paused = !this.#paused;
      button.textContent = this.#paused ? "Resume" : "Pause";
      this.#startOrStop();
    };
  }

  // Takes the server's lists. It also opens the stream again, if that has ended.
  update(cameras, models) {
    const names = cameras.map(({ name }) => name);
    if (JSON.stringify(names) !== JSON.stringify([...this.#views.keys()])) {
      this.#stop();
      this.#views = new Map(names.map((name) => [name, new CameraView(name)]));
      this.grid.replaceChildren(...[...this.#views.values()].map(({ root }) => root));
      this.grid.style.setProperty("--columns", columnsFor(names.length));
      this.section.hidden = !names.length;
    }
    for (const { name, model, connected, error } of cameras) {
      const view = this.#views.get(name);
      view.details = models.find((one) => one.name === model)?.details;
      view.paused = this.#paused;
      view.report({ camera: connected ? "" : error || "Connecting" });
    }
    if (performance.now() - this.#heardAt > LONGEST_SILENCE) this.#stop();
    this.#startOrStop();
  }

  #report(problem) {
    for (const view of this.#views.values()) view.report({ server: problem });
  }

  #stop() {
    this.#stream?.abort();
    this.#stream = null;
  }

  #startOrStop() {
    if (document.hidden || this.#paused || !this.#views.size) this.#stop();
    else if (!this.#stream) this.#follow();
  }

  async #follow() {
    const stream = (this.#stream = new AbortController());
    this.#heardAt = performance.now();
    let reason = "The server did not answer.";
    try {
      const response = await this.request(EVENTS, { signal: stream.signal });
      if (response.ok) this.#report("");
      reason = (response.ok ? await this.#read(response) : (await response.json()).error) ?? reason;
    } catch {
      // It was stopped here, or the connection broke.
    }
    if (this.#stream !== stream) return;
    this.#stop();
    this.#report(reason);
  }

  // Returns the reason that the server gave for ending it.
  async #read(response) {
    for await (const line of linesOf(response)) {
      this.#heardAt = performance.now();
      if (!line.startsWith("data: ")) continue;
      const result = JSON.parse(line.slice("data: ".length));
      if (!("source" in result)) return result.error;
      this.#views.get(result.source)?.show(result);
    }
  }
}
