// Draws a plotly figure and redraws it in place. All canvases of a page share one copy of plotly.js.
async function loadPlotly(model) {
  const library = await model.widget_manager.get_model(model.get("library"));
  const url = URL.createObjectURL(new Blob([library.get("value")], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return globalThis.Plotly;
}

async function render({ model, el }) {
  const plot = el.appendChild(document.createElement("div"));
  el.style.width = "100%";
  const Plotly = await (globalThis.lpakitPlotly ??= loadPlotly(model));
  const carrier = await model.widget_manager.get_model(model.get("carrier"));
  const draw = () => {
    const { data, layout } = JSON.parse(carrier.get("value"));
    plot.style.height = `${layout.height ?? 380}px`;
    Plotly.react(plot, data, layout, model.get("config"));
  };
  draw();
  carrier.on("change:value", draw);
  // JupyterLab lays cells out lazily, so the first draw may have had no width.
  const sizes = new ResizeObserver(() => plot.offsetWidth && Plotly.Plots.resize(plot));
  sizes.observe(el);
  return () => {
    carrier.off("change:value", draw);
    sizes.disconnect();
    Plotly.purge(plot);
  };
}

export default { render };
