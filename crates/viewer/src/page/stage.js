// One model on the screen: what is unfolded, selected and marked.

/** A browser draws this many items at once without a long wait. */
const MOST_UNFOLDED = 10000;
const MOST_MARKED = 200;

class Stage {
  /** The one that the keys act on. @type {Stage} */
  static active;
  /** @type {Map<number, Drawn>} */
  drawn = new Map();
  /** @type {number | undefined} */
  selected;
  /** The cells of the current finding. @type {number[]} */
  marked = [];
  bounds = { x: 0, y: 0, width: 1, height: 1 };

  /** @param {Side} side @param {number} position Its place among the page's sides. */
  constructor(side, position) {
    this.side = side;
    this.position = position;
    this.root = side.items.length - 1;
    this.open = new Set(side.unfolded);
    this.colouring = side.colourings[0];
    this.parents = new Int32Array(side.items.length).fill(this.root);
    side.items.forEach(({ group }, index) => group?.children.forEach((it) => (this.parents[it] = index)));
    this.world = svg("g", {});
    this.legend = html("ul", { class: "legend" });
    const attributes = { class: "graph", tabindex: 0, role: "application", "aria-label": side.heading };
    this.viewport = svg("svg", attributes, this.world);
    const caption = html("div", { class: "caption" }, html("h2", {}, side.heading), this.legend);
    byId("stages").append(html("section", { class: "stage" }, caption, this.viewport));
    this.camera = new Camera(this.viewport, this.world);
    this.viewport.addEventListener("focus", () => (Stage.active = this));
    this.viewport.addEventListener("click", (event) => this.onClick(event));
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    if (this.camera.hasDragged) return;
    const target = /** @type {Element} */ (event.target);
    const index = target.closest(".item")?.getAttribute("data-item");
    const item = index ? Number(index) : undefined;
    const isDouble = event.detail === 2 && item === this.selected;
    if (item !== undefined && (target.closest(".toggle") ? event.detail < 2 : isDouble)) this.toggle(item);
    else this.select(item);
  }

  draw() {
    const arrangement = arrange(this.side, this.root, this.open);
    this.bounds = { x: 0, y: 0, width: arrangement.width, height: arrangement.height };
    this.drawn.clear();
    this.world.replaceChildren(drawContents(this.side, this.colouring, arrangement, { x: 0, y: 0, depth: 0 }, this.drawn));
    this.legend.replaceChildren(...drawLegend(this.colouring));
    if (this.selected !== undefined) this.selected = this.inSight(this.selected);
    this.highlight();
  }

  /** Shows the whole model if that can be read, and otherwise its start. */
  home() {
    this.camera.fit(this.bounds, SCALES.readable);
    const first = this.side.items[this.root].group?.children[0];
    if (first !== undefined) this.include(first);
  }

  highlight() {
    for (const it of this.world.querySelectorAll(".selected, .marked")) it.classList.remove("selected", "marked");
    for (const item of this.marked) this.drawn.get(this.inSight(item))?.element.classList.add("marked");
    const box = this.selected === undefined ? undefined : this.drawn.get(this.selected);
    for (const it of box ? [box.element, ...box.links] : []) it.classList.add("selected");
  }

  /** The groups around an item, innermost first. @param {number} item */
  ancestors(item) {
    const found = [];
    for (let it = this.parents[item]; it !== this.root; it = this.parents[it]) found.push(it);
    return found;
  }

  /** The item, or the folded group that hides it. @param {number} item */
  inSight(item) {
    return this.ancestors(item).findLast((group) => !this.open.has(group)) ?? item;
  }

  /** @param {number | undefined} item */
  select(item) {
    Stage.active = this;
    this.selected = item;
    this.highlight();
    showDetails(this, item);
  }

  /** Brings an item into the window, or the heading of an unfolded one. @param {number} item */
  include(item) {
    const box = this.drawn.get(item);
    if (box) this.camera.include(box.inner ? { ...box, ...this.side.items[item] } : box);
  }

  /** Folds or unfolds a group, whose top stays where it is. @param {number} item */
  toggle(item) {
    const before = this.drawn.get(item);
    if (!before || !this.side.items[item].group) return;
    if (!this.open.delete(item)) this.open.add(item);
    const selected = this.selected;
    this.draw();
    if (this.selected !== selected) this.select(this.selected);
    const [after, { scale }] = [this.drawn.get(item) ?? before, this.camera];
    this.camera.pan((before.x + before.width / 2 - after.x - after.width / 2) * scale, (before.y - after.y) * scale);
    if (!after.inner) this.include(item);
  }

  /** @param {boolean} isOpen */
  setAll(isOpen) {
    const groups = this.side.items.flatMap((item, index) => (isOpen && item.group ? [index] : []));
    this.open = new Set(groups);
    this.draw();
    this.select(undefined);
    this.home();
  }

  /** Unfolds what hides the items, and goes there. The first matters most. @param {number[]} items */
  reveal(items) {
    for (const item of items) for (const group of this.ancestors(item)) this.open.add(group);
    this.draw();
    const boxes = items.flatMap((item) => this.drawn.get(item) ?? []);
    if (!boxes.length) return;
    const [x, y] = [Math.min(...boxes.map((it) => it.x)), Math.min(...boxes.map((it) => it.y))];
    const width = Math.max(...boxes.map((it) => it.x + it.width)) - x;
    const height = Math.max(...boxes.map((it) => it.y + it.height)) - y;
    this.camera.fit({ x, y, width, height }, SCALES.readable);
    this.include(items[0]);
  }

  /** @param {number[]} cells */
  mark(cells) {
    this.marked = cells.slice(0, MOST_MARKED);
    this.reveal(this.marked);
  }

  /** @param {number} item */
  goTo(item) {
    this.select(item);
    this.reveal([item]);
    this.select(item);
    this.viewport.focus();
  }

  /** Selects the nearest item in a direction, and prefers those that a line leads to. @param {number} right @param {number} down */
  step(right, down) {
    const from = this.selected === undefined ? undefined : this.drawn.get(this.selected);
    /** @param {Box} box */
    const spot = (box) => ({ x: box.x + box.width / 2, y: box.y + (box.inner ? 0 : box.height / 2) });
    const { x, y, scale, frame } = this.camera;
    const start = from ? spot(from) : { x: (frame.width / 2 - x) / scale, y: -y / scale };
    /** @param {Drawn} box */
    const cost = (box) => {
      const [dx, dy] = [spot(box).x - start.x, spot(box).y - start.y];
      if (!from) return Math.hypot(dx / 8, dy);
      const [along, across] = [dx * right + dy * down, Math.abs(dx * down + dy * right)];
      const isLinked = down && box.links.some((link) => from.links.includes(link));
      return along < 1 ? Infinity : (along + across * (down ? 0.5 : 4)) / (isLinked && !from.inner ? 8 : 1);
    };
    let [nearest, least] = [this.selected, Infinity];
    for (const box of this.drawn.values()) if (cost(box) < least) [nearest, least] = [box.item, cost(box)];
    this.select(nearest);
    if (nearest !== undefined) this.include(nearest);
  }
}

