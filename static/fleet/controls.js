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

  // Keeps the address short: an empty filter is left out of it.
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (!detail.elt.matches(".filters")) return;
    for (const [name, value] of [...detail.formData]) if (value === "") detail.formData.delete(name);
  });

  document.addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    search.focus();
  });
})();
