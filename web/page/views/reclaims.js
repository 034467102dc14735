import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, delay, moment } from "../format.js";
import { card, empty, figure, heading, hostLink, jobLink, table, withCommas, withQuery } from "../parts.js";

const mostListed = 100;
const mostNamed = 4;

/** @param {Reclaim[]} reclaims */
export function speedOf(reclaims) {
  const times = reclaims.flatMap((each) => (each.took_ms === null ? [] : [each.took_ms])).sort((a, b) => a - b);
  const rank = (/** @type {number} */ share) =>
    (times.length === 0 ? null : times[Math.ceil(share * times.length) - 1]);
  return { count: times.length, median: rank(0.5), slow: rank(0.99), worst: rank(1) };
}

/** @param {Reclaim} reclaim */
function causeOf(reclaim) {
  if (reclaim.job !== null) return ["Job ", jobLink(reclaim.job), reclaim.user !== null && ` of ${reclaim.user}`];
  return reclaim.cause === "login" ? `${reclaim.user} logged in` : `${reclaim.user}, by hand`;
}

/** @param {Reclaim} reclaim */
function guestsOf(reclaim) {
  const named = reclaim.guests.slice(0, mostNamed);
  return [withCommas(named.map((guest) => [jobLink(guest.job), ` ${guest.fate}`])),
    reclaim.guest_count > named.length && ` and ${reclaim.guest_count - named.length} more`];
}

/** @param {Reclaim[]} reclaims */
export function reclaimTable(reclaims) {
  if (reclaims.length === 0)
    return empty("No owner has displaced a guest yet. While one runs, try:", "echo 'sleep 5' | qsub -q owner");
  return table(reclaims, (each) => each.serial, [
    ["When", (each) => moment(each.time_ms), "tight"], ["Host", (each) => withCommas(each.hosts.map(hostLink))],
    ["Owner", (each) => each.owner], ["For", causeOf], ["Guests", guestsOf],
    ["Back in", (each) => delay(each.took_ms), "number"]]);
}

/**
 * Each reclaim at its time, and as high as it took, on a logarithmic scale. Those without a job
 * have no time, and lie on the axis.
 * @param {Reclaim[]} reclaims the newest first
 */
export function timeline(reclaims) {
  const width = Math.min(document.documentElement.clientWidth, 1200) - 84;
  const [left, right, top, bottom] = [52, width - 12, 12, 170];
  const end = Math.max(Date.now(), reclaims[0].time_ms);
  const span = Math.max(1.04 * (end - reclaims[reclaims.length - 1].time_ms), 60000);
  const decades = Math.max(2, Math.ceil(Math.log10(speedOf(reclaims).worst || 1)));
  const x = (/** @type {number} */ time) => right - (right - left) * (end - time) / span;
  const y = (/** @type {number} */ ms) => bottom - (bottom - top) * Math.log10(Math.max(ms, 1)) / decades;
  const levels = Array.from({ length: decades + 1 }, (_, power) => 10 ** power);
  return h("svg.timeline", { viewBox: `0 0 ${width} 200`, role: "img", "aria-label": "How long each reclaim took" },
    levels.map((ms) => h("g", {}, h("line", { x1: left, x2: right, y1: y(ms), y2: y(ms) }),
      h("text", { x: left - 8, y: y(ms) + 4, "text-anchor": "end" }, delay(ms)))),
    h("text", { x: left, y: bottom + 24 }, moment(end - span)),
    width > 500 && h("text", { x: (left + right) / 2, y: bottom + 24, "text-anchor": "middle" }, moment(end - span / 2)),
    h("text", { x: right, y: bottom + 24, "text-anchor": "end" }, "now"),
    reclaims.map((each) => h(each.took_ms === null ? "circle.untimed" : "circle",
      { cx: x(each.time_ms).toFixed(1), cy: y(each.took_ms || 1).toFixed(1), r: reclaims.length > 200 ? 2.5 : 4.5 },
      h("title", {}, `${each.hosts.join(", ")} at ${moment(each.time_ms)}: ${delay(each.took_ms)}`))));
}

/** @param {Place} place */
export async function reclaimsView(place) {
  const owner = place.query.get("owner");
  /** @type {Page<Reclaim>} */
  const { items } = await get("reclaims", { owner, limit: 1000 });
  const speed = speedOf(items);
  const guests = items.flatMap((each) => each.guests);
  const kept = guests.filter((guest) => guest.fate === "stopped").length;
  return [
    heading("Reclaims", h("span.note", {}, items.length > 0 && `the last ${counted(items.length, "reclaim")}`,
      owner !== null && [` of ${owner} · `, h("a", { href: withQuery(place, { owner: "" }) }, "show all")])),
    items.length > 0 && [
      h("div.figures", { "data-key": "figures" }, figure("Median", delay(speed.median)),
        figure("99th percentile", delay(speed.slow)), figure("Worst", delay(speed.worst)),
        figure("Guests that kept their work", [kept, h("small", {}, ` of ${guests.length}`)])),
      card("From the placement of an owner's job to its start", timeline(items))],
    card("", reclaimTable(items.slice(0, mostListed))),
  ];
}
