// @ts-check
// Draws the timeline, and moves about in it. A frame costs a search for each pixel of each visible
// row, however many events there are.

const ROW = 20;
const AXIS = 24;
const GUTTER = 120;
const SHORTEST_VIEW_NS = 200;

class Timeline {
  /** @param {Bars} bars @param {(bar: number) => void} onSelect */
  constructor(bars, onSelect) {
    this.bars = bars;
    this.onSelect = onSelect;
    this.lanes = bars.layOut();
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    /** @type {number} */ this.from = data.timeline.start;
    /** @type {number} */ this.to = Math.max(data.timeline.end, this.from + SHORTEST_VIEW_NS);
    this.whole = [this.from, this.to];
    this.width = 1;
    this.height = 1;
    this.selected = -1;
    /** @type {number[]} */ this.related = [];
    /** @type {number[][]} */ this.arrows = [];
    /** @type {boolean[]|null} Whether each name is one that was searched for. */
    this.matches = null;
    this.pending = false;
    this.listen();
    this.resize();
  }

  resize() {
    const full = AXIS + this.lanes.length * ROW + 6;
    this.height = Math.min(full, Math.floor(innerHeight * 0.7) - 2);
    this.canvas.style.height = `${this.height}px`;
    byId("height").style.height = `${full - this.height}px`;
    this.width = this.canvas.clientWidth;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.draw();
  }

  get nsPerPixel() {
    return (this.to - this.from) / Math.max(this.width - GUTTER, 1);
  }

  /** @param {number} time */
  xOf(time) {
    return GUTTER + (time - this.from) / this.nsPerPixel;
  }

  /** @param {number} lane */
  yOf(lane) {
    return AXIS + lane * ROW - byId("scroller").scrollTop;
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), last - first);
    this.from = Math.min(Math.max((from + to - length) / 2, first), last - length);
    this.to = this.from + length;
    this.redraw();
  }

  /** With some room on each side. @param {number} from @param {number} to */
  frame(from, to) {
    this.show(from - (to - from) / 10, to + (to - from) / 10);
  }

  /** @param {number} factor */
  zoom(factor, x = (GUTTER + this.width) / 2) {
    const fixed = this.from + (x - GUTTER) * this.nsPerPixel;
    const bounded = Math.max(factor, SHORTEST_VIEW_NS / (this.to - this.from));
    this.show(fixed - (fixed - this.from) * bounded, fixed + (this.to - fixed) * bounded);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.from + pixels * this.nsPerPixel, this.to + pixels * this.nsPerPixel);
  }

  /** The first place, from `low` on, whose bar starts after that time.
   * @param {Uint32Array} row @param {number} time */
  placeAfter(row, time, low = 0) {
    for (let high = row.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.bars.start[row[middle]] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** @param {number} bar */
  laneOf(bar) {
    const track = this.bars.trackOf(bar);
    return this.lanes.findIndex((lane) => {
      if (lane.track !== track) return false;
      let place = this.placeAfter(lane.bars, this.bars.start[bar]) - 1;
      while (place > 0 && lane.bars[place] !== bar && this.bars.start[lane.bars[place]] === this.bars.start[bar]) place--;
      return lane.bars[place] === bar;
    });
  }

  /** -1 if there is none within three pixels. @param {number} x @param {number} y */
  barAt(x, y) {
    const lane = this.lanes[Math.floor((y - this.yOf(0)) / ROW)];
    if (!lane || x < GUTTER || y < AXIS) return -1;
    const time = this.from + (x - GUTTER) * this.nsPerPixel;
    const place = this.placeAfter(lane.bars, time);
    const before = place > 0 ? time - this.bars.end(lane.bars[place - 1]) : Infinity;
    const after = place < lane.bars.length ? this.bars.start[lane.bars[place]] - time : Infinity;
    return Math.min(before, after) > 3 * this.nsPerPixel ? -1 : lane.bars[before <= after ? place - 1 : place];
  }

  redraw() {
    if (!this.pending) requestAnimationFrame(() => this.draw());
    this.pending = true;
  }

  draw() {
    const { pen } = this;
    const style = getComputedStyle(document.body);
    /** @param {string} name */
    const theme = (name) => style.getPropertyValue(`--${name}`);
    this.pending = false;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const visible = this.lanes.map((lane, i) => ({ lane, y: this.yOf(i) }))
      .filter(({ y }) => y > AXIS - ROW && y < this.height);
    for (const { lane, y } of visible) this.drawLane(lane, y);
    this.drawSelection(theme("text"));

    pen.clearRect(0, 0, GUTTER, this.height);
    for (const { lane, y } of visible) {
      pen.fillStyle = theme("stripe");
      if (lane.heading) pen.fillRect(0, y, GUTTER, ROW - 1);
      pen.fillStyle = theme(lane.heading ? "text" : "faint");
      pen.fillText(lane.heading ? lane.label : this.fit(lane.label, GUTTER - 20), lane.heading ? 8 : 16, y + ROW / 2);
    }
    pen.globalCompositeOperation = "destination-over";
    pen.fillStyle = theme("stripe");
    for (const { lane, y } of visible) if (lane.heading) pen.fillRect(0, y, this.width, ROW - 1);
    pen.globalCompositeOperation = "source-over";
    this.drawAxis(theme("faint"), theme("line"));
    byId("view").textContent = `${formatDuration(this.to - this.from)} shown`;
  }

  /** @param {string} textColour @param {string} lineColour */
  drawAxis(textColour, lineColour) {
    const { pen } = this;
    const least = 110 * this.nsPerPixel;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max([1, 2, 5, 10].map((n) => n * power).find((n) => n >= least) ?? least, 1);
    pen.clearRect(0, 0, this.width, AXIS);
    for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
      pen.fillStyle = lineColour;
      pen.fillRect(Math.round(this.xOf(time)), 4, 1, AXIS - 4);
      pen.fillStyle = textColour;
      const [label, x] = [formatTime(time, step), this.xOf(time) + 5];
      if (x + pen.measureText(label).width <= this.width) pen.fillText(label, x, AXIS / 2);
    }
  }

  /** @param {string} text @param {number} width */
  fit(text, width) {
    let length = Math.min(text.length, Math.floor(width / 5));
    while (length > 0 && this.pen.measureText(text.slice(0, length)).width > width - 8) length -= 1 + (length >> 4);
    return length >= text.length ? text : length < 3 ? "" : `${text.slice(0, length)}…`;
  }

  /** Where several bars share a pixel, it is as tall as they are busy. @param {Lane} lane @param {number} y */
  drawLane(lane, y) {
    const { bars, pen, nsPerPixel } = this;
    const row = lane.bars;
    for (let place = Math.max(this.placeAfter(row, this.from) - 1, 0); place < row.length; ) {
      const bar = row[place];
      if (bars.start[bar] > this.to) break;
      const left = Math.max(this.xOf(bars.start[bar]), GUTTER - 2);
      const width = Math.min(this.xOf(bars.end(bar)), this.width) - left;
      const [label, colour] = bars.look(bar);
      pen.fillStyle = colour;
      pen.globalAlpha = this.matches && !this.matches[bars.name[bar]] ? 0.2 : 1;
      let next = place + 1;
      if (width < 1) {
        const pixelEnd = this.from + (Math.floor(left) + 1 - GUTTER) * nsPerPixel;
        next = Math.max(this.placeAfter(row, pixelEnd, next), next);
        if (next > place + 1 && bars.duration[row[next - 1]] >= nsPerPixel) next--;
      }
      const share = (lane.busy[next] - lane.busy[place]) / (width < 1 ? nsPerPixel : bars.duration[bar]);
      const height = (ROW - 3) * Math.min(0.25 + 0.75 * share, 1);
      if (width < 1) pen.fillRect(Math.floor(left), y + ROW - 2 - height, 1, height);
      else pen.fillRect(left, y + ROW - 2 - height, width > 4 ? width - 0.5 : width, height);
      if (width > 30 && !bars.merged[bar]) {
        pen.fillStyle = "#14181f";
        pen.fillText(this.fit(label, width - 4), Math.max(left, GUTTER) + 4, y + ROW / 2);
      }
      place = next;
    }
    pen.globalAlpha = 1;
  }

  /** @param {string} colour */
  drawSelection(colour) {
    const { bars, pen } = this;
    /** @param {number} time */
    const x = (time) => Math.min(Math.max(this.xOf(time), -1e4), 1e4);
    pen.strokeStyle = pen.fillStyle = colour;
    for (const bar of this.related) {
      const left = x(bars.start[bar]);
      pen.lineWidth = bar === this.selected ? 2 : 1;
      pen.strokeRect(left, this.yOf(this.laneOf(bar)) + 1, Math.max(x(bars.end(bar)) - left, 1), ROW - 3);
    }
    for (const [call, work] of this.arrows) {
      const [x0, y0] = [x(bars.start[call]), this.yOf(this.laneOf(call)) + ROW - 2];
      const [x1, y1] = [x(bars.start[work]), this.yOf(this.laneOf(work))];
      pen.lineWidth = 1.25;
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1 - 5);
      pen.stroke();
      pen.fill(new Path2D(`M${x1} ${y1 + 1} l-4 -7 h8 z`));
    }
  }

  listen() {
    const { canvas } = this;
    /** @type {{x: number, moved: boolean}|null} */ let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const bar = drag ? -1 : this.barAt(event.offsetX, event.offsetY);
      showTip(event, bar < 0 ? "" : `${this.bars.look(bar)[0].slice(0, 300)}\n${formatDuration(this.bars.duration[bar])}`);
      canvas.style.cursor = drag?.moved ? "grabbing" : bar < 0 ? "grab" : "pointer";
      if (!drag || (!drag.moved && Math.abs(event.clientX - drag.x) < 4)) return;
      this.pan(drag.x - event.clientX);
      drag = { x: event.clientX, moved: true };
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) this.onSelect(this.barAt(event.offsetX, event.offsetY));
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = (event) => showTip(event, "");
    canvas.ondblclick = () => {
      if (this.selected >= 0) this.frame(this.bars.start[this.selected], this.bars.end(this.selected));
    };
    canvas.addEventListener("wheel", (event) => {
      // Over the labels, the wheel scrolls as usual.
      if (event.offsetX < GUTTER) return;
      event.preventDefault();
      const scale = event.deltaMode ? 30 : 1;
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(scale * (event.deltaX || event.deltaY));
      else this.zoom(Math.exp(scale * event.deltaY * 0.003), event.offsetX);
    }, { passive: false });
    canvas.onkeydown = (event) => {
      const key = event.ctrlKey || event.metaKey ? "" : event.key;
      if (["w", "+", "s", "-"].includes(key)) this.zoom(["w", "+"].includes(key) ? 0.7 : 1 / 0.7);
      if (["a", "ArrowLeft", "d", "ArrowRight"].includes(key)) this.pan(["a", "ArrowLeft"].includes(key) ? -120 : 120);
      if (key === "Escape") this.onSelect(-1);
    };
    byId("scroller").onscroll = () => this.redraw();
    addEventListener("resize", () => this.resize());
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
  }
}
