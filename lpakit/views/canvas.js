// Shows an explorer's figure, through plot/draw.js. All canvases of a page share one copy of plotly.js.
async function loadPlotly(model) {
  const library = await model.widget_manager.get_model(model.get("library"));
  const url = URL.createObjectURL(new Blob([library.get("value")], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return globalThis.Plotly;
}

async function render({ model, el }) {
  const plot = el.appendChild(document.createElement("div"));
  el.style.cssText += ";width:100%;color:var(--jp-content-font-color1,inherit)";
  const Plotly = await (globalThis.lpakitPlotly ??= loadPlotly(model));
  const carrier = await model.widget_manager.get_model(model.get("carrier"));
  const draw = () => drawFigure(Plotly, plot, carrier.get("value"));
  draw();
  carrier.on("change:value", draw);
  const stop = keepDrawn(plot, draw);
  return () => {
    carrier.off("change:value", draw);
    stop();
    plot.querySelectorAll(".js-plotly-plot").forEach(Plotly.purge);
  };
}

export default { render };
