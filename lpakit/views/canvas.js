// Shows an explorer's figure, through plot/draw.js. All canvases of a page share one copy of plotly.js.
async function loadPlotly(model) {
  window.addEventListener("keydown", keepKey, true);
  const library = await model.widget_manager.get_model(model.get("library"));
  // On a page with require.js, plotly 5 would hand itself to `define`, and set no global.
  const source = ["let define;", library.get("value")];
  const url = URL.createObjectURL(new Blob(source, { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return globalThis.Plotly;
}

// JupyterLab would take Enter, the arrows and the letters from a menu or a button, as its shortcuts.
function keepKey({ target, shiftKey, ctrlKey, metaKey }) {
  if (!target.closest?.(".lpakit-explorer, .lpakit-widget")) return;
  target.toggleAttribute("data-lm-suppress-shortcuts", !(shiftKey || ctrlKey || metaKey));
}

// A view is put into its canvas only after `render` has returned. The canvas names its carrier in a class.
async function carrierOf(model, el) {
  const canvas = () => el.closest("[class*=lpakit-carrier-]");
  while (!canvas()) await new Promise((resolve) => setTimeout(resolve, 20));
  return model.widget_manager.get_model(canvas().className.match(/lpakit-carrier-(\S+)/)[1]);
}

function render({ model, el }) {
  const painting = paint(model, el);
  return () => painting.then((stop) => stop());
}

async function paint(model, el) {
  const plot = el.appendChild(document.createElement("div"));
  el.style.cssText += ";width:100%;color:var(--jp-content-font-color1,inherit)";
  const Plotly = await (globalThis.lpakitPlotly ??= loadPlotly(model));
  const carrier = await carrierOf(model, el);
  const draw = () => drawFigure(Plotly, plot, carrier.get("value"));
  draw();
  carrier.on("change:value", draw);
  const stop = keepDrawn(plot, draw);
  // A control would still move after its kernel has gone, so the saved still takes over. See canvas.py.
  const { kernel } = carrier.widget_manager;
  const watch = setInterval(() => {
    const gone = !carrier.comm_live || kernel?.isDisposed || kernel?.status === "dead";
    el.closest(".lpakit-widget")?.classList.toggle("jupyter-widgets-disconnected", Boolean(gone));
  }, 1000);
  // Every click is sent. Of the points that a drag passes while the kernel works, only the last is.
  let [waiting, next] = [false, null];
  const answered = () => {
    if (next) carrier.send({ point: next }, {});
    [waiting, next] = [Boolean(next), null];
  };
  carrier.on("change:placeholder", answered);
  const gesture = carrier.get("description");
  onTouch(plot, gesture, (point) => {
    next = point;
    if (!waiting || gesture === "click") answered();
  });
  // Stop shows only where the page can reach the kernel. A click that comes during the work, such
  // as the second of a double click, would wait in the kernel's queue, and start the work again.
  const press = (event) => {
    const explorer = event.target.closest?.(".lpakit-explorer");
    if (!explorer?.contains(el)) return;
    if (event.target.closest(".lpakit-stop")) kernel?.interrupt();
    const busy = event.detail > 1 || explorer.querySelector(".lpakit-working");
    if (busy && event.target.closest(".mod-primary")) event.stopPropagation();
  };
  el.classList.toggle("lpakit-can-stop", Boolean(kernel));
  document.addEventListener("click", press, true);
  return () => {
    document.removeEventListener("click", press, true);
    clearInterval(watch);
    carrier.off("change:value", draw);
    carrier.off("change:placeholder", answered);
    stop();
    plot.querySelectorAll(".js-plotly-plot").forEach(Plotly.purge);
  };
}

export default { render };
