// The list of findings, and the verification's verdict above it.

const FINDINGS_AT_ONCE = 300;

class FindingList {
  current = -1;
  list = html("ul", {});
  more = button({}, () => this.extend(this.list.children.length + FINDINGS_AT_ONCE), "Show more");

  /** @param {Stage[]} stages */
  constructor(stages) {
    this.stages = stages;
    const { verification, findings } = page;
    const verdict = verification && html(
      "div",
      { id: "verification", class: verification[0] ? "sound" : "" },
      ...verification[1].map((line) => html("p", {}, line)),
    );
    const heading = html("h3", {}, `${verification ? "Changes" : "Findings"}: ${findings.length}`);
    fill(byId("findings"), {}, [verdict, heading, this.list, this.more]).hidden = !verdict && !findings.length;
    this.extend(FINDINGS_AT_ONCE);
  }

  /** Lists the first `count` findings. @param {number} count */
  extend(count) {
    for (let index = this.list.children.length; index < Math.min(count, page.findings.length); index++) {
      const { code, severity, message, fix, places } = page.findings[index];
      const label = severity === "change" ? code : `${severity}[${code}]`;
      const times = places.length > 1 && html("span", { class: "faint" }, ` ×${places.length}`);
      const entry = button(
        {},
        () => this.show(index, 0),
        html("code", { class: severity }, label, times),
        html("span", {}, message),
        fix && html("span", { class: "fix" }, fix),
      );
      this.list.append(html("li", {}, entry));
    }
    this.more.hidden = this.list.children.length === page.findings.length;
  }

  /** @param {number} step */
  advance(step) {
    const count = page.findings.length;
    if (count) this.show((Math.max(this.current, step < 0 ? 0 : -1) + step + count) % count, 0);
  }

  /** Opens a finding, and goes to one of its places. @param {number} index @param {number} position */
  show(index, position) {
    this.list.querySelector(".more")?.remove();
    this.list.querySelector(".current")?.classList.remove("current");
    this.extend(index + 1);
    this.current = index;
    const { notes, places } = page.findings[index];
    const [row, place] = [this.list.children[index], places.at(position)];
    /** @param {number} step @param {string} label @param {string} sign */
    const stepButton = (step, label, sign) => {
      const go = () => {
        this.show(index, (position + step + places.length) % places.length);
        /** @type {HTMLElement | null} */ (row.querySelector(`[aria-label="${label}"]`))?.focus();
      };
      return button({ "aria-label": label }, go, sign);
    };
    const stepper = places.length > 1 && html(
      "div",
      { class: "stepper" },
      stepButton(-1, "Previous node", "‹"),
      `${position + 1} of ${places.length}`,
      stepButton(1, "Next node", "›"),
    );
    const remarks = notes.map((note) => html("p", { class: "faint" }, note));
    row.append(html("div", { class: "more" }, place && html("code", {}, place.name), ...remarks, stepper));
    row.classList.add("current");
    row.scrollIntoView({ block: "nearest" });

    // Two graphs need the room that the side panel would take. It opens first, as it narrows the view.
    const chosen = this.stages.length === 1 ? place?.cells[0][0] : undefined;
    for (const stage of this.stages) stage.select(chosen);
    for (const stage of this.stages) stage.mark(place?.cells[stage.position] ?? []);
    if (chosen !== undefined) this.stages[0].select(chosen);
  }
}

