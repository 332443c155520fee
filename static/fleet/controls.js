// The few controls that HTML has no element for.
(() => {
  const onClick = (selector, act) =>
    document.addEventListener("click", ({ target }) => {
      const control = target.closest(selector);
      if (control) act(control);
    });

  onClick("[data-back]", () => history.back());
  onClick("[data-expand]", (button) => (button.ariaExpanded = String(button.ariaExpanded !== "true")));
  onClick("[data-copy]", async (button) => {
    const text = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(text);
    // Only HTTPS and loopback pages have a clipboard. Elsewhere the text is left selected.
    await navigator.clipboard?.writeText(text.textContent);
  });

  function countTicks() {
    const boxes = [...document.querySelectorAll("tbody .pick input")];
    const ticked = boxes.filter((box) => box.checked).length;
    for (const all of document.querySelectorAll("[data-pick-all]")) {
      all.checked = ticked > 0 && ticked === boxes.length;
      all.indeterminate = ticked > 0 && ticked < boxes.length;
    }
    for (const count of document.querySelectorAll("[data-pick-count]")) count.textContent = ticked;
  }
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-pick-all]")) {
      for (const box of document.querySelectorAll("tbody .pick input")) box.checked = target.checked;
    }
    countTicks();
  });
  document.addEventListener("htmx:afterSettle", countTicks);
  addEventListener("pageshow", countTicks);

  // Keeps the address short: an empty filter is left out of it.
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (!detail.elt.matches(".filters")) return;
    for (const [name, value] of [...detail.formData]) if (value === "") detail.formData.delete(name);
  });

  // A result that was worked out for other input must not be acted on.
  document.addEventListener("input", ({ target }) => {
    document.getElementById(target.form?.dataset.voids)?.remove();
  });

  document.addEventListener("keydown", (event) => {
    // Enter would press the form's first button, which is not what this field is for.
    if (event.key === "Enter" && event.target.matches("[data-no-enter]")) event.preventDefault();
    const search = document.querySelector("input[type=search]");
    if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    search.focus();
  });
})();
