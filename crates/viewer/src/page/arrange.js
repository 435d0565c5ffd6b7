// Gives everything in sight its place. A group was laid out with its children folded, so an
// unfolded child makes its row taller, and pushes aside what else is in that row.

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */
/** @typedef {Rectangle & {item: number, inner?: Arrangement}} Box */
/** @typedef {{x: number, y: number}} Point */

/**
 * @typedef {object} Line
 * @property {(number | undefined)[]} items Those at its ends. A port is none.
 * @property {string} path
 * @property {Point[]} arrows
 * @property {boolean} isLoose
 * @property {Point & {text: string}} [label]
 */

/**
 * @typedef {object} Arrangement
 * @property {number} width
 * @property {number} height
 * @property {Box[]} boxes
 * @property {Line[]} lines
 * @property {number[]} entries Where each port is on the top border.
 * @property {number[]} exits
 */

/** @typedef {{x: number, row: number, width: number, height: number, item?: number, inner?: Arrangement}} Slot */
/** @typedef {{link: Link, from: Slot, to: Slot, passes?: number[], label: number, starts: number[], ends: number[]}} Course */
/** Where a line is, just outside a port. @typedef {{isExit: boolean, port: number, x: number}} Approach */

const ROW_GAP = 9;
const LABEL_HEIGHT = 12;
const PADDING = 20;
const HEADING_HEIGHT = 34;

/**
 * @param {Side} side @param {number} index @param {Set<number>} open
 * @param {Approach[]} approaches Those of the lines outside.
 * @returns {Arrangement}
 */
function arrange(side, index, open, approaches = []) {
  const item = side.items[index];
  const group = /** @type {Group} */ (item.group);
  const layout = facing(side.layouts[group.layout], group, approaches);
  /** @type {Slot[]} */
  const slots = layout.xs.map((x, slot) => {
    const [child, row] = [group.children[slot - group.entries], layout.rows[slot]];
    if (child === undefined) return { x, row, width: 0, height: 0 };
    const inner = open.has(child) ? arrange(side, child, open, approachesTo(slot, group, layout)) : undefined;
    const { width, height } = inner ?? side.items[child];
    return { x, row, width, height, item: child, inner };
  });
  const courses = makeRoom(side, slots, group.links, layout);
  const width = centre(slots, courses, textWidth(item.title + item.subtitle) + 96);
  for (const course of courses) attach(course);
  const bands = stackRows(slots, courses);
  const height = (bands.at(-1)?.bottom ?? 0) + PADDING * 0.75;

  /** @param {Slot} slot */
  const topOf = (slot) => (bands[slot.row].top + bands[slot.row].bottom - slot.height) / 2;
  const lines = courses.map((course) => {
    const { from, to } = course;
    const start = from.item === undefined ? 0 : topOf(from) + from.height;
    return trace(course, bands, start, to.item === undefined ? height : topOf(to));
  });
  const boxes = slots.flatMap((slot) => {
    const { item, inner, width, height } = slot;
    if (item === undefined) return [];
    return [{ item, inner, x: slot.x - width / 2, y: topOf(slot), width, height }];
  });
  const xs = slots.map((slot) => slot.x);
  const exits = xs.slice(group.entries + group.children.length);
  return { width, height, boxes, lines, entries: xs.slice(0, group.entries), exits };
}

/** @param {number} slot @param {Group} group @param {Layout} layout @returns {Approach[]} */
function approachesTo(slot, group, layout) {
  return group.links.flatMap((link, index) => {
    const isExit = link.from === slot;
    const x = layout.routes[index]?.xs.at(isExit ? 0 : -1);
    if (x === undefined || (!isExit && link.to !== slot)) return [];
    return (link[isExit ? "exits" : "entries"] ?? []).map((port) => ({ isExit, port, x }));
  });
}

/** The layout or its mirror image, whichever crosses fewer lines at the border. @param {Layout} layout @param {Group} group @param {Approach[]} approaches */
function facing(layout, group, approaches) {
  /** @param {Approach} approach */
  const inside = ({ isExit, port }) => layout.xs[port + (isExit ? group.entries + group.children.length : 0)];
  let agreement = 0;
  for (const a of approaches) {
    for (const b of approaches) if (a.isExit === b.isExit) agreement += Math.sign((a.x - b.x) * (inside(a) - inside(b)));
  }
  if (agreement >= 0) return layout;
  const routes = layout.routes.map((route) => route && { ...route, xs: route.xs.map((x) => -x) });
  return { ...layout, xs: layout.xs.map((x) => -x), routes };
}

/** Of small print, roughly. @param {string} text */
function textWidth(text) {
  return 6.3 * text.length;
}

/** @param {Side} side @param {Slot[]} slots @param {Link[]} links @param {Layout} layout @returns {Course[]} */
function makeRoom(side, slots, links, layout) {
  const grown = slots.flatMap(({ x, row, width, item, inner }) =>
    inner && item !== undefined ? [{ x, row, push: (width - side.items[item].width) / 2 }] : [],
  );
  /** @param {number} x @param {number} row */
  const pushed = (x, row) =>
    grown.reduce((sum, it) => sum + (it.row === row ? Math.sign(x - it.x) * it.push : 0), x);
  for (const slot of slots) slot.x = pushed(slot.x, slot.row);
  return links.map((link, index) => {
    const [from, to, route] = [slots[link.from], slots[link.to], layout.routes[index]];
    const passes = route?.xs.map((x, step) => pushed(x, from.row + 1 + step));
    return { link, from, to, passes, label: route?.label ?? 0, starts: [], ends: [] };
  });
}

/** Moves all into a frame, and returns its width. @param {Slot[]} slots @param {Course[]} courses @param {number} least */
function centre(slots, courses, least) {
  let [left, right] = slots.length ? [Infinity, -Infinity] : [0, 0];
  /** @param {number} x @param {number} width */
  const cover = (x, width) => {
    [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
  };
  for (const slot of slots) cover(slot.x, slot.width);
  for (const { passes, label, link } of courses) {
    passes?.forEach((x, step) => cover(x, step === label ? textWidth(link.label) : 0));
  }
  const width = Math.max(least, right - left + 2 * PADDING);
  const shift = (width - left - right) / 2;
  for (const slot of slots) slot.x += shift;
  for (const course of courses) course.passes = course.passes?.map((x) => x + shift);
  return width;
}

/** Finds where a line meets its ends: at a frame's ports, or where a box is nearest. @param {Course} course */
function attach(course) {
  /** @param {Slot} slot @param {"entries" | "exits"} border @param {number | undefined} toward */
  const meet = ({ x, width, inner }, border, toward) => {
    const ports = course.link[border];
    if (inner && ports) return ports.map((port) => x - width / 2 + inner[border][port]);
    const reach = Math.max(0, width / 2 - 22);
    return [clamp(toward ?? x, x - reach, x + reach)];
  };
  course.starts = meet(course.from, "exits", course.passes?.[0]);
  course.ends = meet(course.to, "entries", course.passes?.at(-1));
}

/** @param {Slot[]} slots @param {Course[]} courses */
function stackRows(slots, courses) {
  const count = Math.max(0, ...slots.map((slot) => slot.row + 1));
  const [heights, gaps] = [Array(count).fill(0), Array(count).fill(0)];
  for (const { row, height } of slots) {
    heights[row] = Math.max(heights[row], height);
    if (height) gaps[row] = gaps[row - 1] = ROW_GAP;
  }
  for (const { from, link, passes, label, starts, ends } of courses) {
    if (!passes) continue;
    if (link.label) heights[from.row + 1 + label] ||= LABEL_HEIGHT;
    // A line that goes far sideways needs room to bend.
    const stops = [starts, ...passes.map((x) => [x]), ends];
    for (let step = 0; step <= passes.length; step++) {
      const xs = [...stops[step], ...stops[step + 1]];
      const room = Math.min(48, 1.7 * Math.sqrt(Math.max(...xs) - Math.min(...xs)));
      gaps[from.row + step] = Math.max(gaps[from.row + step], room + (link.label ? ROW_GAP : 0));
    }
  }
  let y = HEADING_HEIGHT;
  return heights.map((height, row) => {
    const top = y;
    y += height + gaps[row];
    return { top, bottom: top + height };
  });
}

/**
 * A line goes straight through each row, where nothing is in its way, and bends between rows.
 * @param {Course} course @param {{top: number, bottom: number}[]} bands @param {number} start @param {number} end
 * @returns {Line}
 */
function trace({ link, from, to, passes, label, starts, ends }, bands, start, end) {
  const items = [from.item, to.item];
  const arrows = to.item === undefined || to.inner ? [] : ends.map((x) => ({ x, y: end }));
  if (!passes) {
    const swing = start < end ? 0 : Math.max(from.width, to.width) / 2 + 70;
    /** @param {number} a @param {number} b */
    const curve = (a, b) => `M${a} ${start}C${a + swing} ${start + 60} ${b + swing} ${end - 60} ${b} ${end}`;
    const path = starts.flatMap((a) => ends.map((b) => curve(a, b))).join("");
    return { items, path, arrows, isLoose: true };
  }
  /** From the bottom of a row to the top of the next. @param {number} row @param {number} a @param {number} b */
  const bend = (row, a, b) => {
    const [y0, y1] = [bands[row].bottom, bands[row + 1].top];
    return a === b ? `V${y1}` : `V${y0}C${a} ${(y0 + y1) / 2} ${b} ${(y0 + y1) / 2} ${b} ${y1}`;
  };
  const last = passes[passes.length - 1];
  const path = [
    ...starts.map((x) => `M${x} ${start}${bend(from.row, x, passes[0])}`),
    ...passes.slice(1).map((x, step) => bend(from.row + 1 + step, passes[step], x)),
    ...ends.map((x) => `M${last} ${bands[to.row - 1].top}${bend(to.row - 1, last, x)}V${end}`),
  ].join("");
  const { top, bottom } = bands[from.row + 1 + label];
  const words = link.label ? { text: link.label, x: passes[label], y: (top + bottom) / 2 } : undefined;
  return { items, path, arrows, isLoose: false, label: words };
}

