// Live refresh, and what the person sees when a request fails.
(() => {
  // A refresh edits the page in place. What has not changed is not touched, so focus, ticks, typed
  // text, selected text and open sections all stay. Elements are matched by id, else by position.
  function morph(present, next) {
    if (present.nodeType !== Node.ELEMENT_NODE) {
      if (present.nodeValue !== next.nodeValue) present.nodeValue = next.nodeValue;
      return;
    }
    if (present.hasAttribute("data-keep") && next.hasAttribute("data-keep")) return;
    for (const name of new Set([...present.getAttributeNames(), ...next.getAttributeNames()])) {
      const value = next.getAttribute(name);
      if (name === "open" || name === "hx-swap-oob" || value === present.getAttribute(name)) continue;
      if (name === "class" && present.classList.contains("htmx-request")) continue;
      if (value === null) present.removeAttribute(name);
      else present.setAttribute(name, value);
    }
    const key = (node) => node.getAttribute?.("id") ?? `${node.nodeName}.${node.classList?.[0]}`;
    const spare = Map.groupBy(present.childNodes, key);
    const pairs = [...next.childNodes].map((child) => [spare.get(key(child))?.shift(), child]);
    for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
    // Only nodes without the focus are moved: a move would drop it.
    const nodes = pairs.map(([kept, child]) => (kept ? (morph(kept, child), kept) : child));
    const pivot = nodes.findIndex((node) => node.contains(document.activeElement));
    for (let index = nodes.length - 1; index >= 0; index--) {
      const [node, after] = [nodes[index], nodes[index + 1] ?? null];
      if (index === pivot || (node.parentNode === present && node.nextSibling === after)) continue;
      present.insertBefore(node, after);
    }
  }

  htmx.defineExtension("morph", {
    isInlineSwap: (style) => style === "morph",
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      if (fragment.firstElementChild) morph(target, fragment.firstElementChild);
      return [target];
    },
  });

  let last = Date.now();
  let refreshed;
  setInterval(() => {
    const live = document.getElementById("live");
    const seconds = Number(live?.dataset.seconds);
    if (!seconds || document.hidden || Date.now() - last < seconds * 1000) return;
    last = Date.now();
    htmx.trigger(live, "refresh");
  }, 250);

  // A refresh could push a ticked row onto another page, so it waits until nothing is ticked.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const refresh = detail.requestConfig.elt.id === "live";
    if (refresh && detail.target.querySelector(".pick :checked")) detail.shouldSwap = false;
    // The person has asked for something else since it was sent.
    if (refresh && refreshed !== location.href) detail.shouldSwap = false;
  });

  document.addEventListener("htmx:configRequest", ({ detail }) => {
    // A write may wait on a slow cluster. A read that hangs counts as a lost connection.
    if (detail.verb === "get") detail.timeout = 20000;
    if (detail.elt.id === "live") refreshed = location.href;
    detail.elt.querySelector(":scope > .refusal")?.replaceChildren();
  });

  function showBanner(id) {
    for (const name of ["connection-lost", "signed-out", "request-failed"]) {
      document.getElementById(name).hidden = name !== id;
    }
    // "Just now" stops being true once refreshes fail. The next one that works puts the words back.
    if (id) for (const time of document.querySelectorAll("#live time[title]")) time.textContent = time.title;
  }

  function showInForm(form, text) {
    const slot = form.querySelector(":scope > .refusal");
    if (!slot) return;
    const line = Object.assign(document.createElement("p"), { className: "field-error", textContent: text });
    slot.replaceChildren(line);
  }

  for (const name of ["htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(name, ({ target }) => {
      showBanner("connection-lost");
      showInForm(target, "No answer came from the server, so this may or may not have been done. Reload the page to see.");
    });
  }

  document.addEventListener("htmx:beforeOnLoad", ({ target, detail: { xhr } }) => {
    const slot = target.querySelector(":scope > .refusal");
    if (xhr.status < 400) {
      showBanner(null);
    } else if (xhr.status === 401) {
      showBanner("signed-out");
      showInForm(target, "This was not done, because your sign-in has expired.");
    } else if (slot && xhr.getResponseHeader("Fleetkeeper-Refusal")) {
      slot.innerHTML = xhr.responseText;
      slot.scrollIntoView({ block: "nearest" });
    } else {
      document.querySelector("#request-failed [data-status]").textContent = `HTTP ${xhr.status}`;
      showBanner([502, 503, 504].includes(xhr.status) ? "connection-lost" : "request-failed");
      showInForm(target, `The server answered with HTTP ${xhr.status}. Reload the page to see where things stand.`);
    }
  });
})();
