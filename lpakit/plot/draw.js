// Draws a figure of lpakit.plot in an element: in the colours of a dark page, and stacked on a narrow screen.
// The explorer, the site and the still pictures all draw through this one function.
function drawFigure(Plotly, element, source) {
  const NARROW = 560;
  const config = { displayModeBar: false, showSendToCloud: false };

  function themed(text) {
    const swaps = JSON.parse(text).layout.template?.layout?.meta?.dark ?? {};
    const [red, green, blue] = getComputedStyle(element).color.match(/[\d.]+/g)?.map(Number) ?? [0, 0, 0];
    if (red + green + blue > 382) {
      for (const [light, dark] of Object.entries(swaps)) text = text.replaceAll(`"${light}"`, `"${dark}"`);
    }
    return JSON.parse(text);
  }

  const unmarked = (text = "") =>
    new DOMParser().parseFromString(text.replaceAll("<br>", " "), "text/html").body.textContent;
  const wrapped = (text, width) =>
    text.replaceAll("<br>", " ").replace(new RegExp(`(.{1,${width}}|\\S+)(?: +|$)`, "g"), "$1<br>").slice(0, -4);

  // One panel as a plot of its own, with its names wrapped and its legend in a column beneath it.
  function alone(data, layout, width, height) {
    const { xaxis: x = {}, yaxis: y = {} } = layout;
    for (const axis of [x, y]) ["domain", "anchor"].forEach((key) => delete axis[key]);
    if (y.scaleanchor) y.scaleanchor = "x";
    if (x.title?.text) x.title.text = wrapped(x.title.text, y.ticktext?.length ? 26 : 38);
    if (y.ticktext?.length) {
      y.ticktext = y.ticktext.map((text) => wrapped(text, 20));
      y.tickfont = { size: 11 };
      const lines = Math.max(...y.ticktext.map((text) => text.split("<br>").length));
      if (y.scaleanchor && lines > 1) delete y.scaleanchor;
      height = Math.max(height - 30, 90 + y.ticktext.length * (14 * lines + 4));
    }
    // A grid whose texts would shrink to nothing keeps its size, and scrolls sideways.
    const cells = data.find((trace) => trace.texttemplate && trace.type === "heatmap")?.text ?? [[]];
    const letters = Math.max(0, ...cells.flat().map((text) => unmarked(text).length));
    const needed = cells[0].length * (6 * letters + 5) + (y.ticktext?.length ? 90 : 20);
    if (needed > width) {
      width = needed;
      delete y.scaleanchor;
    }
    const extent = ({ range = [0, 1] }) => Math.abs(range[1] - range[0]);
    const labels = x.visible === false ? 0 : x.ticktext?.length ? 90 : 40;
    if (y.scaleanchor) height = Math.min(height, Math.round((width * extent(y)) / extent(x)) + labels);
    const named = data.filter((trace) => trace.name && trace.showlegend !== false);
    for (const trace of named) trace.name = wrapped(trace.name, 40);
    const legend = named.reduce((sum, trace) => sum + 6 + 16 * trace.name.split("<br>").length, 0);
    const margin = { l: 8, r: 12, t: 8, b: 8 };
    const more = { xaxis: x, yaxis: y, margin, legend: { orientation: "v", maxheight: legend + 20 }, title: {} };
    return { data, layout: { ...layout, ...more, width, height: height + legend } };
  }

  function stacked({ data, layout }, width) {
    const panels = layout.meta?.panels;
    const heading = { heading: unmarked(layout.title?.text), wide: true };
    if (!panels) return [{ ...heading, ...alone(data, layout, width, layout.height ?? 380) }];
    const parts = panels.map(({ share, height }, number) => {
      const suffix = number ? number + 1 : "";
      const traces = data.filter((trace) => trace.xaxis === `x${suffix}`);
      const own = { template: layout.template, xaxis: layout[`xaxis${suffix}`], yaxis: layout[`yaxis${suffix}`] };
      const wide = share > 0.24 || !own.yaxis.scaleanchor || own.xaxis.tickvals?.length > 6 || traces[0]?.type !== "heatmap";
      const moved = traces.map((trace) => ({ ...trace, xaxis: "x", yaxis: "y", showlegend: Boolean(trace.legendgroup) }));
      const plot = alone(moved, { ...own, showlegend: true }, wide ? width : Math.floor(width / 2), height);
      return { heading: unmarked(layout.annotations[number].text), wide, ...plot };
    });
    return [heading, ...parts];
  }

  // The title is written above the plot, where it wraps at any width and takes no room from the marks.
  function whole({ data, layout }) {
    const top = layout.meta?.top ?? 12;
    const height = (layout.height ?? 380) - (layout.title?.text ? 28 : 0);
    const bare = { ...layout, title: {}, height, margin: { ...layout.margin, t: top } };
    return [{ heading: unmarked(layout.title?.text), wide: true, data, layout: bare }];
  }

  const figure = themed(typeof source === "string" ? source : JSON.stringify(source));
  const width = element.clientWidth || 800;
  const ours = figure.layout.template?.layout?.meta?.dark;
  const parts = !ours ? [{ ...figure, wide: true }] : width < NARROW ? stacked(figure, width) : whole(figure);
  element.style.cssText += ";display:flex;flex-wrap:wrap;touch-action:manipulation";
  while (element.children.length > parts.length) {
    Plotly.purge(element.lastChild.lastChild);
    element.lastChild.remove();
  }
  const drawn = parts.map(({ heading = "", wide, data, layout }, number) => {
    const box = element.children[number] ?? element.appendChild(document.createElement("div"));
    if (!box.children.length) box.append(document.createElement("div"), document.createElement("div"));
    const [title, plot] = box.children;
    box.style.cssText = `width:${wide ? 100 : 50}%;min-width:0;overflow:${layout?.width > width ? "auto hidden" : "visible"}`;
    // A title keeps the most room that it has had at this width, so that a drag never shifts the plot.
    const room = title.dataset.width == width && heading ? title.offsetHeight : 0;
    title.dataset.width = width;
    title.style.cssText = `font:${number ? "14px" : "600 15px"}/1.3 system-ui,sans-serif;min-height:${room}px;
      box-sizing:border-box;padding:${heading ? "6px 8px 0" : 0};text-align:${number ? "center" : "left"}`;
    title.className = "tex2jax_ignore mathjax_ignore";
    title.textContent = heading;
    plot.style.height = data ? `${layout.height ?? 450}px` : "0";
    plot.style.width = data ? `${layout.width ?? width}px` : "";
    plot.style.maxWidth = layout?.width > width ? "" : "100%";
    if (!data) return Plotly.purge(plot);
    return Plotly.react(plot, withNamesOnCurves(data, { width, ...layout }), { width, height: 450, ...layout }, config);
  });
  return Promise.all(drawn);
}

// The traces, with each curve's name beside it and not in the legend, in each panel that has room for all its names.
function withNamesOnCurves(data, layout) {
  const curves = data.filter((trace) => trace.meta === "curve");
  const axesOf = (trace) => (trace.xaxis ?? "x").slice(1);
  for (const suffix of new Set(curves.map(axesOf))) {
    const own = curves.filter((trace) => axesOf(trace) === suffix);
    const names = placedNames(own, layout[`xaxis${suffix}`], layout[`yaxis${suffix}`], layout);
    if (!names) continue;
    data = data.map((trace) => (own.includes(trace) ? { ...trace, showlegend: false } : trace));
    data.push(...names.map((name) => ({ ...name, xaxis: `x${suffix}`, yaxis: `y${suffix}` })));
  }
  return data;
}

// Each name goes just above or below its curve, where it is furthest from the others. Null if one finds no place.
function placedNames(curves, xaxis, yaxis, layout) {
  const [LETTER, LINE, STEP] = [8, 20, 8]; // in pixels
  function scale(axis, values, whole) {
    const forward = (value) => (value === null ? NaN : axis.type === "log" ? Math.log10(value) : value);
    const finite = values.map(forward).filter(Number.isFinite).sort((first, second) => first - second);
    const [low, high] = axis.range ?? [finite[0], finite.at(-1)];
    const [start, end] = axis.domain ?? [0, 1];
    const pixels = whole * (end - start);
    const back = (pixel) => low + (pixel / pixels) * (high - low || 1);
    const to = (value) => ((forward(value) - low) / (high - low || 1)) * pixels;
    return { pixels, to, from: (pixel) => (axis.type === "log" ? 10 ** back(pixel) : back(pixel)) };
  }
  const x = scale(xaxis, curves.flatMap((curve) => curve.x), layout.width - 90);
  const y = scale(yaxis, curves.flatMap((curve) => curve.y), layout.height - 120);
  const stations = Array.from({ length: x.pixels / STEP + 1 }, (_, number) => number * STEP);
  const heights = curves.map((curve) => {
    const points = curve.x.map((value, at) => [x.to(value), y.to(curve.y[at])]).sort((first, second) => first[0] - second[0]);
    return stations.map((station) => {
      const after = Math.max(1, points.findIndex(([across]) => across >= station - 1e-6));
      const [[x0, y0] = [], [x1, y1] = []] = points.slice(after - 1, after + 1);
      return station < x0 - 1e-6 || station > x1 + 1e-6 ? NaN : y0 + ((y1 - y0) * (station - x0)) / (x1 - x0);
    });
  });

  const names = [];
  for (const [number, curve] of curves.entries()) {
    if (!curve.name) continue;
    const count = Math.ceil((curve.name.length * LETTER) / STEP) + 1;
    let best = { score: -Infinity };
    for (let start = stations.length - count; start >= 0; start--) {
      const stretches = heights.map((line) => line.slice(start, start + count));
      const [top, bottom] = [Math.max(...stretches[number]), Math.min(...stretches[number])];
      for (const height of [top + 0.6 * LINE, bottom - 0.6 * LINE]) {
        const gap = (stretch) => {
          const known = stretch.filter(Number.isFinite);
          return Math.max(Math.min(...known) - height, height - Math.max(...known));
        };
        const clear = Math.min(3 * LINE, ...stretches.filter((_, other) => other !== number).map(gap));
        const score = clear - 0.4 * (top - bottom);
        if (clear > 0.8 * LINE && height > -5 && height < y.pixels + 15 && score > best.score) best = { score, start, height };
      }
    }
    if (best.score === -Infinity) return null;
    heights.push(stations.map((_, at) => (at >= best.start && at < best.start + count ? best.height : NaN)));
    const color = layout.template?.layout?.meta?.inks?.[curve.line.color]?.[0] ?? curve.line.color;
    const place = { x: [x.from((best.start + (count - 1) / 2) * STEP)], y: [y.from(best.height)] };
    const look = { mode: "text", textfont: { color, size: 14 }, cliponaxis: false, hoverinfo: "skip", showlegend: false };
    names.push({ ...place, ...look, text: [curve.name] });
  }
  return names;
}

// Draws again whenever the width or the page's theme changes. Returns the function that stops it.
function keepDrawn(element, draw) {
  const state = () => `${element.clientWidth} ${getComputedStyle(element).color}`;
  let last = state();
  const check = () => {
    if (element.clientWidth && last !== state()) {
      last = state();
      draw();
    }
  };
  const sizes = new ResizeObserver(() => requestAnimationFrame(check));
  const themes = new MutationObserver(() => [0, 1000].forEach((wait) => setTimeout(check, wait)));
  sizes.observe(element);
  themes.observe(document.body, { attributes: true });
  return () => [sizes, themes].forEach((observer) => observer.disconnect());
}

// Calls `send([x, y])`, in the first panel's coordinates, at each "click" or all along a "drag", by mouse or finger.
function onTouch(element, gesture, send) {
  if (!gesture) return;
  const within = (value, low, high) => Math.min(Math.max(value, low), high);
  function place({ clientX, clientY }) {
    const plot = element.querySelector(".js-plotly-plot:has(.cartesianlayer .subplot)");
    const { xaxis, yaxis } = plot?._fullLayout ?? {};
    if (!xaxis) return {};
    const { left, top } = plot.getBoundingClientRect();
    const [x, y] = [clientX - left - xaxis._offset, clientY - top - yaxis._offset];
    const named = yaxis.ticktext?.length && !xaxis.tickvals; // a bar's name counts as its bar
    const inside = (x >= 0 || named) && x <= xaxis._length && y >= 0 && y <= yaxis._length;
    const at = (axis, pixel) => {
      const value = axis.p2c(within(pixel, 0, axis._length));
      return axis.type === "category" ? Math.round(value) : value;
    };
    return { inside, point: [at(xaxis, x), at(yaxis, y)] };
  }
  let start = null;
  const cursor = (event) => {
    const shape = gesture === "click" ? "pointer" : start ? "grabbing" : "grab";
    const shown = start || place(event).inside ? shape : "";
    for (const each of [element, ...element.querySelectorAll(".nsewdrag")]) each.style.cursor = shown;
  };
  element.addEventListener("pointerdown", (event) => {
    const { inside, point } = place(event);
    if (!inside || event.button) return;
    start = event;
    element.setPointerCapture(event.pointerId);
    cursor(event);
    if (gesture === "drag") send(point);
  });
  element.addEventListener("pointermove", (event) => {
    cursor(event);
    const { point } = place(event);
    if (start && point && gesture === "drag") send(point);
  });
  element.addEventListener("pointerup", (event) => {
    const still = start && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < 10;
    if (still && gesture === "click") send(place(start).point);
    start = null;
    cursor(event);
  });
  element.addEventListener("pointercancel", () => (start = null));
  // A finger that drags does not scroll the page, and a mouse that drags selects no text.
  const hold = (event) => start && gesture === "drag" && event.preventDefault();
  for (const kind of ["touchstart", "mousedown"]) element.addEventListener(kind, hold, { capture: true, passive: false });
}
