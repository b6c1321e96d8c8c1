// The texts of the figures in an element that overlap, are cut off, or have a contrast below 4.5 to 1.
function illegible(element, dark) {
  const luminance = (colour) =>
    colour.match(/[\d.]+/g).slice(0, 3).map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
      .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0);
  const page = luminance(dark ? "17,17,17" : "255,255,255");
  const faults = new Set();
  for (const plot of element.querySelectorAll(".js-plotly-plot")) {
    const frame = plot.getBoundingClientRect();
    const texts = [...plot.querySelectorAll("text")]
      .filter((text) => text.textContent.trim() && getComputedStyle(text).opacity !== "0")
      .map((text) => ({ text, name: JSON.stringify(text.textContent), box: text.getBoundingClientRect() }))
      .filter(({ box }) => box.width);
    const slanted = (text) => /rotate\((?!-?(0|90),)/.test(text.getAttribute("transform") ?? "");
    texts.forEach(({ text, name, box }, index) => {
      const own = luminance(getComputedStyle(text).fill);
      if ((Math.max(own, page) + 0.05) / (Math.min(own, page) + 0.05) < 4.5) faults.add(`${name} is dim`);
      const beyond = Math.max(frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
      if (beyond > 4 && !text.closest(".table")) faults.add(`${name} is cut off`);
      for (const other of texts.slice(0, index)) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        if (across > 4 && down > 4 && !slanted(text) && !slanted(other.text)) faults.add(`${name} overlaps ${other.name}`);
      }
    });
  }
  return [...faults];
}
