// What keeps every form from losing what was typed, and from being sent twice.
(() => {
  // From when a form is sent until the next page comes. It ends by itself, in case that load is stopped.
  const sentAt = new Map();
  const justSent = (form) => Date.now() - (sentAt.get(form) ?? 0) < 30000;
  addEventListener("pageshow", () => sentAt.clear());

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (form.method !== "post" || form.hasAttribute("hx-post")) return;
    if (justSent(form)) event.preventDefault();
    else sentAt.set(form, Date.now());
  });
  document.addEventListener("htmx:confirm", (event) => justSent(event.target) && event.preventDefault());

  // A page that answers a POST takes an address of its own, so that a reload only reads.
  const address = document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address);

  function edited(field) {
    if (field.type === "checkbox" || field.type === "radio") return field.checked !== field.defaultChecked;
    if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected));
    return field.type !== "hidden" && "defaultValue" in field && field.value !== field.defaultValue;
  }

  async function reloadInPlace(sent, url) {
    const reply = await fetch(url).catch(() => null);
    const page = reply?.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
    const next = page && page.querySelector("#main");
    if (!next) return location.assign(url);
    sent.reset();
    htmx.swap("#main", next.outerHTML, { swapStyle: "morph" }, { contextElement: document.body });
    htmx.process(document.getElementById("main"));
    history.replaceState(null, "", url);
    scrollTo(0, 0);
    sentAt.delete(sent);
  }

  // Loading the same page again would empty its other forms, so it is then edited in place.
  document.addEventListener("htmx:beforeOnLoad", (event) => {
    const [sent, xhr] = [event.target, event.detail.xhr];
    const token = xhr.getResponseHeader("Fleetkeeper-CSRF-Token");
    if (token) for (const field of document.getElementsByName("csrfmiddlewaretoken")) field.value = token;
    const url = xhr.getResponseHeader("HX-Redirect");
    if (!url || !sent.matches("form")) return;
    sentAt.set(sent, Date.now());
    const others = [...document.querySelectorAll("#main form:not([hx-get])")].filter((form) => form !== sent);
    const samePage = new URL(url, location.href).pathname === location.pathname;
    if (!samePage || !others.some((form) => [...form.elements].some(edited))) return;
    event.preventDefault();
    reloadInPlace(sent, url);
  });

  // An earlier answer must not stand beside a later one, or beside other input.
  const clearResult = (form) => document.getElementById(form?.dataset.result)?.replaceChildren();
  document.addEventListener("htmx:beforeSend", ({ target }) => clearResult(target));
  document.addEventListener("input", ({ target }) => {
    clearResult(target.form);
    document.getElementById(target.form?.dataset.voids)?.remove();
  });

  // While a date is typed, no button offers to run a plan now. A refresh resets them, so it is done again.
  function followDate() {
    const date = document.querySelector("input[name=due_at]")?.value ?? "";
    for (const each of document.querySelectorAll("[data-if-dated]")) each.hidden = !date;
    for (const each of document.querySelectorAll("[data-unless-dated]")) each.hidden = Boolean(date);
    for (const each of document.querySelectorAll("[data-date]")) each.textContent = `${date.replace("T", " ")} UTC`;
  }
  for (const name of ["input", "htmx:afterSwap", "pageshow"]) addEventListener(name, followDate);

  // Enter would press the form's first button, which is a guess where the field serves another.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    const choices = event.target.form?.querySelectorAll("button[name=do]").length;
    if (choices > 1 || event.target.matches("[data-no-enter]")) event.preventDefault();
  });
})();
