// Finds items by their names and operators, and by the names of their tensors.

const MOST_MATCHES = 50;

/** @typedef {{stage: Stage, item: number, name: string}} Match */

class Search {
  field = /** @type {HTMLInputElement} */ (byId("search"));
  list = byId("matches");
  /** @type {Match[]} */
  matches = [];
  current = 0;

  /** @param {Stage[]} stages */
  constructor(stages) {
    this.stages = stages;
    this.field.addEventListener("input", () => this.update());
    this.field.addEventListener("focus", () => this.update());
    this.field.addEventListener("blur", () => this.setOpen(false));
    this.field.addEventListener("keydown", (event) => this.onKey(event));
    // The field must keep the focus until the click arrives.
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.list.hidden = !isOpen;
    this.field.setAttribute("aria-expanded", String(isOpen));
  }

  /** All words must occur. Whole names come first. @param {string} query */
  find(query) {
    const words = query.split(/\s+/);
    /** @type {Match[][]} */
    const [whole, partial] = [[], []];
    for (const stage of this.stages) {
      const { items, tensors } = stage.side;
      items.forEach(({ title, name, group, reads, gives }, item) => {
        if (item === stage.root) return;
        const own = [...gives, ...reads.filter(([, it]) => tensors[it].weight || !gives.length)];
        const names = [name, ...(group ? [] : own.map(([, it]) => tensors[it].name))];
        const text = `${title} ${names.join(" ")}`.toLowerCase();
        if (!words.every((word) => text.includes(word))) return;
        const shown = names.find((it) => it.toLowerCase().includes(words[0])) ?? (name || names[1]);
        const isWhole = [title, ...names].some((it) => it.toLowerCase() === query);
        (isWhole ? whole : partial).push({ stage, item, name: shown });
      });
    }
    return whole.concat(partial);
  }

  update() {
    const query = this.field.value.trim().toLowerCase();
    const all = query ? this.find(query) : [];
    this.matches = all.slice(0, MOST_MATCHES);
    const rows = this.matches.map(({ stage, item, name }, index) => {
      const side = this.stages.length > 1 && html("span", { class: "faint" }, stage.position ? " after" : " before");
      const title = html("b", {}, stage.side.items[item].title);
      const row = html("li", { role: "option", id: `match-${index}` }, title, side, html("code", { class: "faint" }, name));
      row.addEventListener("click", () => stage.goTo(item));
      return row;
    });
    const remark = all.length ? `and ${all.length - rows.length} more` : "Nothing matches";
    if (!all.length || all.length > rows.length) rows.push(html("li", { class: "faint" }, remark));
    this.list.replaceChildren(...rows);
    this.setOpen(query !== "");
    this.choose(0);
  }

  /** @param {number} index */
  choose(index) {
    if (!this.matches.length) return;
    this.list.children[this.current]?.removeAttribute("aria-selected");
    this.current = (index + this.matches.length) % this.matches.length;
    const row = this.list.children[this.current];
    row.setAttribute("aria-selected", "true");
    row.scrollIntoView({ block: "nearest" });
    this.field.setAttribute("aria-activedescendant", row.id);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const match = this.matches.at(this.current);
    if (event.key === "ArrowDown") this.choose(this.current + 1);
    else if (event.key === "ArrowUp") this.choose(this.current - 1);
    else if (event.key === "Enter") match?.stage.goTo(match.item);
    else if (event.key === "Escape") Stage.active.viewport.focus();
    else return;
    event.preventDefault();
  }
}

