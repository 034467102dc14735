// Shows the view that the address names, and shows it anew whenever the cluster changes.
import { Refusal, get, hasToken, setToken, watch } from "./api.js";
import { byId, h, show } from "./dom.js";
import { sentence } from "./format.js";
import { card, empty, heading } from "./parts.js";
import { clustersView } from "./views/clusters.js";
import { gpusView } from "./views/gpus.js";
import { hostsView } from "./views/hosts.js";
import { imagesView } from "./views/images.js";
import { jobsView } from "./views/jobs.js";
import { overviewView } from "./views/overview.js";
import { ownersView } from "./views/owners.js";
import { reclaimsView } from "./views/reclaims.js";

/** @type {Map<string, [string, (place: Place) => Promise<import("./dom.js").Children[]>]>} */
const sections = new Map([
  ["", ["Overview", overviewView]], ["hosts", ["Hosts", hostsView]], ["jobs", ["Jobs", jobsView]],
  ["reclaims", ["Reclaims", reclaimsView]], ["owners", ["Owners", ownersView]], ["images", ["Images", imagesView]],
  ["gpus", ["GPUs", gpusView]], ["clusters", ["Virtual clusters", clustersView]]]);

const leastPauseMs = 500;
const pauseAfterFailureMs = 2000;

const state = {
  me: /** @type {Me | null} */ (null),
  isLive: false,
  shownPath: /** @type {string | null} */ (null),
  renders: 0,
  isRefreshing: false,
  isStale: false,
  stream: new AbortController(),
};

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

function whereWeAre() {
  const url = new URL(`http://page/${location.hash.replace(/^#\/*/, "")}`);
  const [, section, name = ""] = url.pathname.split("/");
  const plain = new URLSearchParams(`name=${name}`).get("name") || "";
  return { path: url.pathname, section, name: plain, query: url.searchParams };
}

function showHeader() {
  const { me } = state;
  const here = whereWeAre().section;
  const signOut = () => {
    setToken(null);
    location.reload();
  };
  show(byId("header"),
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "Sublet"),
    me && h("nav", { "aria-label": "Sections" }, [...sections].map(([section, [title]]) =>
      h("a", { href: `#/${section}`, "aria-current": section === here && "page" }, title))),
    me && h("div.user", {},
      h("span.state", { id: "live" }, h(state.isLive ? "i.good" : "i.closed"), state.isLive ? "Live" : "Connecting"),
      h("span", {}, me.name, me.read_only && " (read-only)"),
      hasToken() && h("button", { type: "button", onclick: signOut }, "Sign out")));
}

/** @param {string} trouble */
function showSignIn(trouble) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    setToken(/** @type {HTMLInputElement} */ (byId("token")).value);
    render();
  };
  state.me = null;
  state.stream.abort();
  showHeader();
  show(byId("main"), h("form.card.sign-in", { onsubmit }, h("h1", {}, "Sign in"),
    h("p", {}, "Run ", h("code", {}, "sublet token"), " where you submit jobs, and paste what it prints."),
    h("label", {}, "Token", h("input", { id: "token", type: "password", required: true, autocomplete: "off" })),
    trouble !== "" && h("p.alert", { role: "alert", "data-key": "trouble" }, trouble),
    h("button.primary", { type: "submit" }, "Sign in")));
  byId("token").focus();
}

/**
 * What was shown stays while the server is away.
 * @param {unknown} error
 * @param {string} path
 */
function showFailure(error, path) {
  const status = error instanceof Refusal ? error.status : 500;
  const text = sentence(/** @type {Error} */ (error).message);
  const isPassing = status === 0 || status === 429 || status > 500;
  if (status === 401) {
    const hadToken = hasToken();
    setToken(null);
    showSignIn(hadToken ? text : "");
  } else if (isPassing && path === state.shownPath) {
    show(byId("banner"), h("p", {}, `${text} What you see may be out of date; trying again.`));
  } else {
    const title = { 403: "Not allowed", 404: "Not found" }[status] || "Something went wrong";
    show(byId("main"), heading(title), card("", empty(isPassing ? `${text} Trying again.` : text)));
  }
  if (isPassing) sleep(pauseAfterFailureMs).then(refresh);
}

async function render() {
  const turn = ++state.renders;
  const { path, ...place } = whereWeAre();
  const main = byId("main");
  main.setAttribute("aria-busy", String(path !== state.shownPath));
  try {
    if (state.me === null) {
      const me = await get("me");
      if (turn !== state.renders) return;
      Object.assign(state, { me });
      stayLive();
    }
    showHeader();
    const section = sections.get(place.section);
    if (section === undefined) throw new Refusal(404, "there is no such page");
    const children = await section[1]({ ...place, me: /** @type {Me} */ (state.me) });
    if (turn !== state.renders) return;
    if (path !== state.shownPath) main.replaceChildren();
    show(main, ...children);
    show(byId("banner"));
    document.title = `${place.name || section[0]} · Sublet`;
    if (state.shownPath !== null && path !== state.shownPath) main.focus({ preventScroll: true });
    if (path !== state.shownPath) scrollTo(0, 0);
    Object.assign(state, { shownPath: path });
  } catch (error) {
    if (turn === state.renders) showFailure(error, path);
  }
  main.removeAttribute("aria-busy");
}

// The slower a view is, the longer the pause, so that a busy cluster keeps neither end busy.
async function refresh() {
  state.isStale = true;
  if (state.isRefreshing) return;
  state.isRefreshing = true;
  while (state.isStale && !document.hidden && (state.me !== null || document.getElementById("token") === null)) {
    state.isStale = false;
    const start = performance.now();
    await render();
    await sleep(Math.max(leastPauseMs, 4 * (performance.now() - start)));
  }
  Object.assign(state, { isRefreshing: false });
}

/** @param {boolean} isLive */
function setLive(isLive) {
  state.isLive = isLive;
  showHeader();
  refresh();
}

// Not while it is hidden: a browser opens only six connections to one server.
async function stayLive() {
  state.stream.abort();
  state.stream = new AbortController();
  const { signal } = state.stream;
  while (!signal.aborted && !document.hidden && state.me !== null) {
    await watch(signal, () => setLive(true)).catch(() => {});
    if (signal.aborted) return;
    setLive(false);
    await sleep(pauseAfterFailureMs);
  }
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash.slice("#token=".length));
    state.me = null;
    history.replaceState(null, "", "#/");
  }
  render();
}

byId("skip").onclick = () => byId("main").focus();
addEventListener("hashchange", navigate);
addEventListener("change-made", render);
addEventListener("resize", refresh);
document.addEventListener("visibilitychange", stayLive);
navigate();
