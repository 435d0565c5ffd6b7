// The side panel.

const MOST_LISTED = 100;

/** @param {Stage} stage @param {number | undefined} index */
function showDetails(stage, index) {
  const panel = byId("details");
  panel.hidden = index === undefined;
  panel.replaceChildren();
  if (index === undefined) return;
  const item = stage.side.items[index];
  const notes = stage.side.colourings.map((colouring) => colouring.paints[index].note);
  const found = page.findings.filter((finding) =>
    finding.places.some((place) => place.cells[stage.position].includes(index)),
  );
  const modules = stage.ancestors(index).map((group) => stage.side.items[group]).filter((it) => it.kind !== "run");
  /** @type {Pair[]} */
  const place = modules.length ? [["in", modules.map((it) => it.name).reverse().join(" › ")]] : [];
  /** @param {string} heading @param {Element} contents */
  const section = (heading, contents) => (contents.firstChild ? [html("h3", {}, heading), contents] : []);
  fill(panel, {}, [
    button({ class: "close", "aria-label": "Close" }, () => stage.select(undefined), "×"),
    html("h2", {}, item.title),
    item.kind === "node" ? html("code", {}, item.name) : html("p", { class: "faint" }, item.subtitle),
    table([...place, ...(item.facts ?? [])]),
    ...notes.map((note) => note && html("p", { class: "note" }, note)),
    ...found
      .filter(({ message }) => !notes.some((note) => note?.endsWith(message)))
      .slice(0, MOST_LISTED)
      .map(({ code, message }) => html("p", { class: "note" }, `${code}: ${message}`)),
    ...section("Attributes", table(item.attributes ?? [])),
    ...section("Reads", tensorList(stage, item.reads, "gives")),
    ...section("Gives", tensorList(stage, item.gives, "reads")),
  ]);
  byId("announcement").textContent = [item.title, item.subtitle, item.name].join(" ");
}

/** @param {Pair[]} pairs */
function table(pairs) {
  return fill(html("dl", {}), {}, pairs.flatMap(([key, value]) => [html("dt", {}, key), html("dd", {}, value)]));
}

/**
 * A tensor's name leads to the cell at its other end.
 * @param {Stage} stage @param {[string, number][]} operands @param {"reads" | "gives"} otherEnd
 */
function tensorList(stage, operands, otherEnd) {
  const { items, tensors } = stage.side;
  const rows = operands.slice(0, MOST_LISTED).map(([role, index]) => {
    const { name, type, weight, facts } = tensors[index];
    const follow = () => {
      const other = items.findIndex((it) => !it.group && it[otherEnd].some(([, tensor]) => tensor === index));
      if (other >= 0) stage.goTo(other);
    };
    const label = html("code", {}, name);
    return html(
      "li",
      {},
      html("p", {}, role && html("b", {}, `${role} `), type, weight && html("span", { class: "faint" }, " constant")),
      weight ? label : button({}, follow, label),
      table(facts ?? []),
    );
  });
  const rest = operands.length - rows.length;
  return html("ul", {}, ...rows, rest > 0 && html("li", { class: "faint" }, `and ${rest} more`));
}

