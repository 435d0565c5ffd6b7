// Pans and zooms, by mouse, wheel and touch.

const SCALES = { least: 0.01, readable: 0.85, most: 4 };
const VIEW_MARGIN = 28;
/** A press that moves no further than this is a click. */
const CLICK_SLACK = 4;

class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Whether the last press has become a drag. */
  hasDragged = false;

  /** @param {SVGElement} viewport @param {Element} world */
  constructor(viewport, world) {
    this.viewport = viewport;
    this.world = world;
    viewport.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.followPointers();
  }

  get frame() {
    return this.viewport.getBoundingClientRect();
  }

  /** @param {number} right @param {number} down */
  pan(right, down) {
    this.x += right;
    this.y += down;
    this.world.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  /** @param {number} factor @param {Point} [at] The point of the window that stays. */
  zoom(factor, at) {
    const { left, top, width, height } = this.frame;
    const [x, y] = at ? [at.x - left, at.y - top] : [width / 2, height / 2];
    const before = this.scale;
    this.scale = clamp(before * factor, SCALES.least, SCALES.most);
    this.pan((x - this.x) * (1 - this.scale / before), (y - this.y) * (1 - this.scale / before));
  }

  /** Centres an area, as large as fits. @param {Rectangle} area @param {number} least The smallest scale. */
  fit(area, least) {
    const { width, height } = this.frame;
    const fitting = Math.min((width - VIEW_MARGIN) / area.width, (height - VIEW_MARGIN) / area.height);
    this.scale = clamp(fitting, least, 1);
    this.x = width / 2 - (area.x + area.width / 2) * this.scale;
    this.y = Math.max(0, (height - area.height * this.scale) / 2) - area.y * this.scale;
    this.pan(0, 0);
  }

  /** Pans no further than it takes to see an area, or else its start. @param {Rectangle} area */
  include({ x, y, width, height }) {
    /** @param {number} start @param {number} length @param {number} room */
    const shift = (start, length, room) =>
      Math.max(VIEW_MARGIN - start, Math.min(0, room - VIEW_MARGIN - start - length * this.scale));
    const frame = this.frame;
    this.pan(shift(this.x + x * this.scale, width, frame.width), shift(this.y + y * this.scale, height, frame.height));
  }

  /** A pinch on a touchpad comes as a wheel with Ctrl. @param {WheelEvent} event */
  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const [right, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-clamp(down, -25, 25) / 100), event);
    else this.pan(-right, -down);
  }

  followPointers() {
    /** @type {Map<number, Point>} */
    const pressed = new Map();
    this.viewport.addEventListener("pointerdown", (event) => {
      if (event.button === 0) pressed.set(event.pointerId, event);
      this.hasDragged = false;
    });
    addEventListener("pointermove", (event) => {
      const last = pressed.get(event.pointerId);
      if (!last || (!this.hasDragged && distance(last, event) <= CLICK_SLACK)) return;
      this.hasDragged = true;
      const other = [...pressed.values()].find((point) => point !== last);
      if (other) this.zoom(distance(event, other) / Math.max(1, distance(last, other)), other);
      else this.pan(event.x - last.x, event.y - last.y);
      pressed.set(event.pointerId, event);
    });
    addEventListener("pointerup", (event) => pressed.delete(event.pointerId));
    addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  }
}

/** @param {Point} a @param {Point} b */
function distance(a, b) {
  return Math.hypot(a.x - b.x, a.y - b.y);
}

