// The ticked rows of a list. A tick outlasts a search, a sort or a page that hides its row.
(() => {
  const boxes = () => [...document.querySelectorAll("tbody .pick input")];
  const STORED = `ticks ${location.pathname}`;
  // By the row's id: the field's name, and what the row is called.
  const ticks = new Map(JSON.parse(sessionStorage.getItem(STORED)));
  sessionStorage.removeItem(STORED);

  function note(box) {
    const title = box.closest("tr").querySelector(".title")?.textContent ?? box.value;
    if (box.checked) ticks.set(box.value, [box.name, title]);
    else ticks.delete(box.value);
  }

  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function showHidden(form, hidden) {
    form.querySelector(".hidden-ticks")?.remove();
    if (!hidden.length) return;
    const titles = hidden.slice(0, 3).map(([, [, title]]) => title).join(", ");
    const text = `${hidden.length} not shown here: ${titles}${hidden.length > 3 ? ", …" : ""} `;
    const line = make("span", { className: "sub hidden-ticks", textContent: text });
    const untick = make("button", { type: "button", className: "small", textContent: "Untick those" });
    untick.addEventListener("click", () => {
      for (const [value] of hidden) ticks.delete(value);
      show();
    });
    line.append(untick, ...hidden.map(([value, [name]]) => make("input", { type: "hidden", name, value })));
    form.querySelector("p").append(line);
  }

  function show() {
    const [shown, form] = [boxes(), document.getElementById("selection")];
    const values = new Set(shown.map((box) => box.value));
    const hidden = form ? [...ticks].filter(([value]) => !values.has(value)) : [];
    if (form) {
      for (const box of shown) box.checked = ticks.has(box.value);
      showHidden(form, hidden);
    }
    const ticked = shown.filter((box) => box.checked).length;
    for (const all of document.querySelectorAll("[data-pick-all]")) {
      all.checked = ticked > 0 && ticked === shown.length;
      all.indeterminate = ticked > 0 && ticked < shown.length;
    }
    for (const count of document.querySelectorAll("[data-pick-count]")) count.textContent = ticked + hidden.length;
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".pick input")) return;
    if (target.matches("[data-pick-all]")) for (const box of boxes()) box.checked = target.checked;
    boxes().forEach(note);
    show();
  });
  document.addEventListener("reset", ({ target }) => target.id === "selection" && ticks.clear());
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("#live a[href]");
    if (link?.pathname !== location.pathname || new URL(link.href).searchParams.has("export")) return;
    if (document.getElementById("selection")) sessionStorage.setItem(STORED, JSON.stringify([...ticks]));
  });
  document.addEventListener("htmx:afterSwap", show);
  addEventListener("pageshow", () => {
    boxes().filter((box) => box.checked).forEach(note);
    show();
  });
})();
