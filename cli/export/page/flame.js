// @ts-check
// The flame graph of GPU time, with the outermost ranges on top.

/** @typedef {{name: string, ns: number, isWork: boolean, parent: Frame|null,
 *             children: Map<string, Frame>}} Frame */

const FRAME_HEIGHT = 22;
const NARROWEST_FRAME = 0.001;

function buildFlame() {
  /** @type {Frame} */
  const root = { name: "all GPU time", ns: 0, isWork: false, parent: null, children: new Map() };
  for (const [ns, ...names] of data.stacks) {
    let frame = root;
    root.ns += ns;
    for (let i = 0; ns && i < names.length; i++) {
      const isWork = i === names.length - 1;
      const key = Number(isWork) + names[i];
      const child = frame.children.get(key) ?? { name: names[i], ns: 0, isWork, parent: frame, children: new Map() };
      frame.children.set(key, child);
      child.ns += ns;
      frame = child;
    }
  }
  return root;
}

/** @param {Frame} root */
function showFlame(root, focus = root) {
  if (!root.ns) {
    byId("flame").append(make("p", "faint", "There is no GPU work."));
    return;
  }
  /** @type {HTMLElement[]} */ const boxes = [];
  let rows = 0;
  /** @param {Frame} frame @param {number} row @param {number} left @param {number} width */
  const place = (frame, row, left, width) => {
    const label = frame.isWork ? brief(frame.name) : frame.name;
    const text = `${label} (${formatDuration(frame.ns)})`;
    const box = width < 0.015 ? make("div", "narrow") : make("div", "", text);
    Object.assign(box.style, {
      left: `${100 * left}%`, width: `${100 * width}%`, top: `${row * FRAME_HEIGHT}px`,
      background: frame === root ? "#cfd5df" : colourOf(frame.name),
    });
    const share = ((100 * frame.ns) / root.ns).toFixed(1);
    box.onmousemove = (event) => showTip(event, `${label.slice(0, 300)}\n${formatDuration(frame.ns)}, ${share}% of GPU time`);
    box.onmouseleave = (event) => showTip(event, "");
    box.onclick = (event) => {
      showTip(event, "");
      showFlame(root, frame);
    };
    boxes.push(box);
    rows = Math.max(rows, row + 1);
  };
  /** @param {Frame} frame @param {number} row @param {number} left */
  const descend = (frame, row, left) => {
    place(frame, row, left, frame.ns / focus.ns);
    for (const child of [...frame.children.values()].sort((a, b) => b.ns - a.ns)) {
      if (child.ns / focus.ns < NARROWEST_FRAME) break;
      descend(child, row + 1, left);
      left += child.ns / focus.ns;
    }
  };
  /** @type {Frame[]} */ const above = [];
  for (let frame = focus.parent; frame; frame = frame.parent) above.unshift(frame);
  above.forEach((frame, row) => place(frame, row, 0, 1));
  descend(focus, above.length, 0);
  byId("flame").replaceChildren(...boxes);
  byId("flame").style.height = `${rows * FRAME_HEIGHT + 1}px`;
}
