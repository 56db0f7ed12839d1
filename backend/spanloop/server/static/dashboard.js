const REFRESH_MS = 3000;

// Without the login that the page's own address may hold, which fetch refuses.
const here = location.origin + location.pathname;

function replace(old, fresh) {
  const selection = getSelection();
  if (old.innerHTML === fresh.innerHTML || (!selection.isCollapsed && selection.containsNode(old, true))) return;
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  old.replaceChildren(...fresh.childNodes);
  if (focused) old.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    if (document.hidden) return;
    const reply = await fetch(here, { signal: AbortSignal.timeout(60000) });
    if (!reply.ok) throw new Error(reply.statusText);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) replace(part, page.getElementById(part.id));
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}

async function tag(event) {
  event.preventDefault();
  const result = document.getElementById("tried");
  result.textContent = "Tagging…";
  try {
    const reply = await fetch(new URL(event.target.dataset.address, here), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ text: document.getElementById("text").value }),
    });
    if (reply.ok) result.innerHTML = await reply.text();
    else result.textContent = (await reply.json()).error;
  } catch {
    result.textContent = "The backend does not answer. Try again.";
  }
}

document.getElementById("try")?.addEventListener("submit", tag);
setTimeout(refresh, REFRESH_MS);
