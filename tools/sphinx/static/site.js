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
}

let plotly;

async function start(element) {
  let { figure, words = "", note = "", states: folder, controls = [] } = JSON.parse(element.dataset.figure);
  const part = (className) => element.appendChild(Object.assign(document.createElement("div"), { className }));
  const [panel, plot, caption, small] = ["controls", "plot", "words", "still"].map(part);
  caption.innerHTML = words;
  small.textContent = note;
  await (plotly ??= loadScript("plotly.js"));
  const draw = () => drawFigure(Plotly, plot, figure);
  const name = () => `${folder}/${controls.reduce((number, each) => number * each.values.length + each.at, 0)}`;
  const changed = async () => {
    const wanted = name();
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
  element.classList.add("drawn");
}

addEventListener("DOMContentLoaded", () => {
  const near = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => (near.unobserve(target), start(target))),
    { rootMargin: "1200px" },
  );
  document.querySelectorAll(".lpakit-figure").forEach((element) => near.observe(element));
});
