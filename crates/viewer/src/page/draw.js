// Turns an arrangement into SVG elements.

/** @typedef {Box & {element: Element, links: Element[]}} Drawn */

/**
 * @param {Side} side @param {Colouring} colouring @param {Arrangement} arrangement
 * @param {Point & {depth: number}} origin Where the arrangement is in the whole drawing.
 * @param {Map<number, Drawn>} drawn Gets each item, with its place in the whole drawing.
 * @returns {Element}
 */
function drawContents(side, colouring, arrangement, origin, drawn) {
  const boxes = arrangement.boxes.map((box) => {
    const place = { x: origin.x + box.x, y: origin.y + box.y, depth: origin.depth + 1 };
    const contents = box.inner && drawContents(side, colouring, box.inner, place, drawn);
    const element = drawItem(side.items[box.item], colouring.paints[box.item], box, contents);
    if (contents) element.classList.add(place.depth % 2 ? "odd" : "even");
    drawn.set(box.item, { ...box, ...place, element, links: [] });
    return element;
  });
  const lines = arrangement.lines.map(({ items, path, arrows, isLoose }) => {
    const tips = arrows.map(({ x, y }) => `M${x} ${y}l-3.5 -6h7z`).join("");
    const element = svg(
      "g",
      { class: "link" },
      svg("path", { class: isLoose ? "line loose" : "line", d: path }),
      tips && svg("path", { class: "arrow", d: tips }),
    );
    for (const item of items) if (item !== undefined) drawn.get(item)?.links.push(element);
    return element;
  });
  // Lines that share a trunk share its label.
  const distinct = new Map(arrangement.lines.map(({ label }) => [`${label?.x} ${label?.y}`, label]));
  const labels = [...distinct.values()].map(
    (label) => label && svg("text", { class: "shape", x: label.x, y: label.y + 3.5 }, label.text),
  );
  return fill(svg("g", {}), {}, [...lines, ...labels, ...boxes]);
}

/** @param {Item} item @param {Paint} paint @param {Box} box @param {Element | undefined} contents */
function drawItem(item, paint, { x, y, width, height, item: index }, contents) {
  const rx = item.group || item.kind === "node" ? 7 : height / 2;
  const isStack = item.group && !contents;
  return svg(
    "g",
    {
      class: `item ${item.kind} ${contents ? "open" : (paint.tone ?? "")}`,
      transform: `translate(${x} ${y})`,
      "data-item": index,
    },
    isStack && svg("rect", { class: "box", x: 3, y: 3, width, height, rx }),
    svg("rect", { class: "box", width, height, rx }),
    svg("rect", { class: "halo", x: -3, y: -3, width: width + (isStack ? 9 : 6), height: height + (isStack ? 9 : 6), rx: rx + 3 }),
    contents,
    ...(contents ? [drawHeading(item)] : drawWords(item)),
    item.group && drawToggle(contents ? 16 : height / 2, !isStack),
    ...(contents ? [] : drawBadges(paint.badges ?? [], item)),
    !contents && item.alert && svg("g", { class: `alert ${item.alert}` }, svg("circle", { r: 7 }), svg("text", { y: 3.5 }, "!")),
  );
}

/** @param {Item} item */
function drawWords({ title, subtitle, width, height, group }) {
  const [x, y] = [width / 2 + (group ? 7 : 0), height / 2];
  return [
    svg("text", { class: "title centred", x, y: y + (subtitle ? -1.5 : 4.5) }, title),
    subtitle && svg("text", { class: "subtitle centred", x, y: y + 12 }, subtitle),
  ];
}

/** @param {Item} item */
function drawHeading({ title, subtitle }) {
  const remark = svg("tspan", { class: "subtitle", dx: 8 }, subtitle);
  return svg("text", { class: "title heading", x: 28, y: 20.5 }, title, remark);
}

/** @param {number} y @param {boolean} isOpen */
function drawToggle(y, isOpen) {
  return svg(
    "g",
    { class: "toggle", transform: `translate(15 ${y})` },
    svg("rect", { x: -14, y: -14, width: 28, height: 28 }),
    svg("path", { d: isOpen ? "M-4 -2l4 4l4 -4" : "M-2 -4l4 4l-4 4" }),
  );
}

/** @param {Pair[]} badges @param {Item} item */
function drawBadges(badges, item) {
  let right = item.width + 10;
  return badges.toReversed().map(([tone, word]) => {
    const width = Math.max(30, 5.7 * word.length + 9);
    right -= width + 2;
    return svg(
      "g",
      { class: `badge ${tone}`, transform: `translate(${right} ${item.height - 5})` },
      svg("rect", { width, height: 13, rx: 6.5 }),
      svg("text", { x: width / 2, y: 10 }, word),
    );
  });
}

/** @param {Colouring} colouring */
function drawLegend({ legend }) {
  return legend.map(([tone, word]) => {
    const swatch = svg("rect", { class: "box", x: 0.5, y: 0.5, width: 11, height: 11, rx: 3 });
    return html("li", {}, svg("svg", { class: tone, width: 12, height: 12 }, swatch), word);
  });
}

