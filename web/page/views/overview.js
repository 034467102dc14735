import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, delay, number } from "../format.js";
import { address, bar, card, cpuBar, empty, figure, gpuBar, heading, holderNames, legend } from "../parts.js";
import { hostCards } from "./hosts.js";
import { reclaimTable, speedOf } from "./reclaims.js";

const mostCards = 12;
const latestReclaims = 5;

/** @param {Overview} overview */
function hostMap(overview) {
  const count = overview.map.length;
  const room = Math.min(document.documentElement.clientWidth, 1200) - 84;
  const step = Math.max(2, Math.min(26, Math.floor(Math.sqrt(room * 260 / count) * devicePixelRatio)));
  const columns = Math.min(count, Math.floor(room * devicePixelRatio / step));
  const open = async (/** @type {MouseEvent} */ event) => {
    const scale = columns / /** @type {Element} */ (event.target).clientWidth;
    const offset = Math.floor(event.offsetY * scale) * columns + Math.floor(event.offsetX * scale);
    const { items } = await get("hosts", { offset, limit: 1 });
    if (items.length > 0) location.hash = address("hosts", items[0].name);
  };
  const canvas = /** @type {HTMLCanvasElement} */ (h("canvas.map", {
    width: columns * step, height: Math.ceil(count / columns) * step,
    style: `width: ${columns * step / devicePixelRatio}px`,
    role: "img", "aria-label": "One square for each host, by name", onclick: open,
  }));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const side = step - (step > 12 ? 3 : Number(step > 3));
  for (const holder of Object.keys(holderNames)) {
    context.fillStyle = getComputedStyle(document.body).getPropertyValue(`--${holder}`);
    for (let at = overview.map.indexOf(holder[0]); at >= 0; at = overview.map.indexOf(holder[0], at + 1))
      context.fillRect(at % columns * step, Math.floor(at / columns) * step, side, side);
  }
  return canvas;
}

/**
 * @param {Overview} overview
 * @param {Reclaim[]} reclaims
 */
function figures({ cpus, gpus, jobs }, reclaims) {
  const speed = speedOf(reclaims);
  const waiting = jobs.Q + jobs.W;
  return h("div.figures", {},
    figure("CPUs in use", [number(cpus.owner + cpus.guests + cpus.jobs), h("small", {}, ` of ${number(cpus.total)}`)],
      cpuBar(cpus)),
    figure("Jobs running", [number(jobs.R), h("small", {}, ` and ${number(waiting)} waiting`)],
      bar([["good", "running", jobs.R], ["stopped", "stopped", jobs.S], ["idle", "waiting", waiting],
        ["closed", "held", jobs.H]])),
    gpus.total > 0 && figure("GPUs in use", [number(gpus.busy), h("small", {}, ` of ${number(gpus.total)}`)],
      gpuBar(gpus)),
    figure("Owners waited", [delay(speed.median), speed.count > 0 && h("small", {}, " median")],
      h("p.note", {}, speed.count === 0 ? "No owner's job has displaced a guest yet."
        : `At worst ${delay(speed.worst)}, in the last ${counted(speed.count, "reclaim")}.`)));
}

/** @param {Place} place */
export async function overviewView(place) {
  /** @type {[Overview, Page<Reclaim>]} */
  const [overview, reclaims] = await Promise.all([get("overview"), get("reclaims")]);
  const { hosts } = overview;
  /** @type {Host[]} */
  const few = hosts.total <= mostCards ? (await get("hosts")).items : [];
  return [
    heading(place.me.server),
    overview.trouble !== null && h("p.alert", {}, overview.trouble),
    !overview.scheduling && h("p.alert", {}, "Scheduling is off, so no job starts."),
    figures(overview, reclaims.items),
    card(["Who holds the hardware", h("a", { href: "#/hosts" }, counted(hosts.total, "host"))],
      hosts.total === 0 && empty("No host has joined. This prints the line to run on one:", "sublet server token"),
      hosts.total > mostCards ? hostMap(overview) : hostCards(few, place.me),
      hosts.total > mostCards && legend(Object.entries(holderNames).map(([holder, name]) =>
        [holder, holder === "owner" || holder === "guests" || holder === "jobs"
          ? `with ${holder === "owner" ? "their owners" : holder}` : name.toLowerCase(), hosts[holder]]))),
    card(["Latest reclaims", h("a", { href: "#/reclaims" }, "Timeline")],
      reclaimTable(reclaims.items.slice(0, latestReclaims))),
  ];
}
