// Puts the page together.

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/** @param {Stage[]} stages */
function connectToolbar(stages) {
  /** @param {string} id @param {(stage: Stage) => void} action */
  const onClick = (id, action) => byId(id).addEventListener("click", () => stages.forEach(action));
  onClick("fold-all", (stage) => stage.setAll(false));
  onClick("unfold-all", (stage) => stage.setAll(true));
  onClick("fit", (stage) => stage.camera.fit(stage.bounds, SCALES.least));
  byId("unfold-all").hidden = stages.some((stage) => stage.root > MOST_UNFOLDED);
  byId("theme").addEventListener("click", switchTheme);

  const menu = /** @type {HTMLSelectElement} */ (byId("colouring"));
  menu.append(...stages[0].side.colourings.map(({ name }) => html("option", {}, name)));
  menu.hidden = menu.length < 2;
  menu.addEventListener("change", () => {
    for (const stage of stages) {
      stage.colouring = stage.side.colourings[menu.selectedIndex];
      stage.draw();
    }
  });
}

function start() {
  document.title = byId("title").textContent = page.title;
  const stages = page.sides.map((side, position) => new Stage(side, position));
  const findings = new FindingList(stages);
  new Search(stages);
  connectToolbar(stages);
  Stage.active = stages[0];
  addEventListener("keydown", (event) => onKey(event, findings));
  for (const stage of stages) {
    stage.draw();
    stage.home();
  }
  if (stages.length > 1) findings.advance(1);
}

start();
