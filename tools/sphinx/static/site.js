// Draws the lessons' figures, and switches between the states that tools/states.py has computed.
// A state is a script, because a page that is opened from a file may load scripts but may not fetch data.
const STATIC = new URL(".", document.currentScript.src);
const states = new Map();
const awaited = new Map();

function lpakitState(name, figure, words) {
  awaited.get(name)({ figure, words });
}

function loadScript(path) {
  return new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src: new URL(path, STATIC), onload, onerror })),
  );
}

function loadState(name) {
  const load = (resolve, reject) => {
    awaited.set(name, resolve);
    loadScript(`states/${name}.js`).catch(() => {
      states.delete(name);
      reject();
    });
  };
  if (!states.has(name)) states.set(name, new Promise(load));
  return states.get(name);
}

function addControl(parent, control, changed) {
  const add = (tag, properties) => label.appendChild(Object.assign(document.createElement(tag), properties));
  const label = parent.appendChild(document.createElement("label"));
  add("span", { textContent: control.label });
  const input = {
    menu: () => add("select"),
    box: () => add("input", { type: "checkbox", checked: control.at === 1 }),
    slider: () => add("input", { type: "range", min: 0, max: control.values.length - 1, value: control.at }),
  }[control.kind]();
  if (control.kind === "menu") control.values.forEach((text, at) => input.add(new Option(text, at, false, at === control.at)));
  const readout = add("output", { textContent: control.values[control.at], hidden: control.kind !== "slider" });
  input.oninput = () => {
    control.at = Number(control.kind === "box" ? input.checked : input.value);
    readout.textContent = control.values[control.at];
    changed();
  };
  control.moveTo = (at) => {
    control.at = input.value = at;
    input.checked = at === 1;
    readout.textContent = control.values[at];
  };
}

// Moves the controls as the nearest of the spots that tools/states.py has tried does.
function touchAt([x, y], { xs, ys, moves }, controls) {
  const nearest = (spots, value) =>
    spots.reduce((best, spot, at) => (Math.abs(spot - value) < Math.abs(spots[best] - value) ? at : best), 0);
  moves[nearest(xs, x) * ys.length + nearest(ys, y)].forEach((at, number) => at < 0 || controls[number].moveTo(at));
}

let plotly;

async function start(element) {
  let { figure, words = "", note = "", states: folder, controls = [], touch } = JSON.parse(element.dataset.figure);
  const part = (className) => element.appendChild(Object.assign(document.createElement("div"), { className }));
  const [panel, plot, caption, small] = ["controls", "plot", "words", "still"].map(part);
  caption.innerHTML = words;
  small.textContent = note;
  await (plotly ??= loadScript("plotly.js"));
  const draw = () => drawFigure(Plotly, plot, figure);
  const name = () => `${folder}/${controls.reduce((number, each) => number * each.values.length + each.at, 0)}`;
  let last = name();
  const changed = async () => {
    if (last === name()) return;
    const wanted = (last = name());
    plot.classList.add("stale");
    const state = await loadState(wanted).catch(() => ({ words: "This setting's figure could not be loaded." }));
    if (wanted !== name()) return;
    caption.innerHTML = state.words;
    if (!state.figure) return;
    figure = state.figure;
    await draw();
    plot.classList.remove("stale");
  };
  controls.forEach((control) => addControl(panel, control, changed));
  await draw();
  keepDrawn(plot, draw);
  onTouch(plot, touch?.gesture, (point) => (touchAt(point, touch, controls), changed()));
  element.classList.add("drawn");
}

// Figures and formulas grow as they are drawn. The section that a link names stays put until the reader moves.
function holdSection() {
  let held = true;
  addEventListener("hashchange", () => (held = true));
  for (const kind of ["wheel", "touchstart", "pointerdown", "keydown"]) addEventListener(kind, () => (held = false));
  const land = () => document.getElementById(decodeURIComponent(location.hash.slice(1)))?.scrollIntoView({ behavior: "instant" });
  new ResizeObserver(() => held && land()).observe(document.querySelector("article") ?? document.body);
}

addEventListener("DOMContentLoaded", () => {
  holdSection();
  const near = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => (near.unobserve(target), start(target))),
    { rootMargin: "1200px" },
  );
  document.querySelectorAll(".lpakit-figure").forEach((element) => near.observe(element));
});
